//! git's config files, a line at a time.

pub struct Line<'a> {
    pub text: &'a str,
    /// The heading that the line starts with, if it does.
    pub heading: Option<&'a str>,
    /// Such as `core.hookspath`: in lower case, and without a subsection. Empty if the line sets nothing.
    pub key: String,
    pub value: String,
}

impl Line<'_> {
    pub fn is_include(&self) -> bool {
        self.key == "include.path" || self.key == "includeif.path"
    }
}

pub fn lines(config: &str) -> Vec<Line<'_>> {
    let (mut lines, mut section) = (Vec::new(), String::new());
    for text in config.lines() {
        let start = text.trim_start();
        // A subsection is quoted, and may hold a bracket.
        let end_of_heading = start.find("\"]").map(|at| at + 2).or(start.find(']').map(|at| at + 1));
        let heading = end_of_heading.filter(|_| start.starts_with('[')).map(|end| &start[..end]);
        if let Some(heading) = heading {
            section = heading[1..].split([' ', '\t', ']']).next().unwrap_or_default().to_ascii_lowercase();
        }
        let (key, value) = match start[heading.map_or(0, str::len)..].split_once('=') {
            Some((name, value)) => (format!("{section}.{}", name.trim().to_ascii_lowercase()), unquoted(value)),
            None => Default::default(),
        };
        lines.push(Line { text, heading, key, value });
    }
    lines
}

/// Without its quotes and its comment.
fn unquoted(spelled: &str) -> String {
    let (mut value, mut is_quoted, mut characters) = (String::new(), false, spelled.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(characters.next()),
            other => value.push(other),
        }
    }
    value.trim().to_owned()
}
