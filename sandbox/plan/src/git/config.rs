//! The statements of one git config file, as `gix-config` parses them.

use std::fmt;

use gix_config::parse::{EventRef, Events};

/// A heading, a setting or a comment. Several can share a line, and a setting can continue over several lines.
#[derive(Debug, PartialEq)]
pub struct Statement {
    /// The line on which the statement starts, counted from 1.
    pub line: usize,
    /// The statement as the file spells it.
    pub text: String,
    pub item: Item,
}

#[derive(Debug, PartialEq)]
pub enum Item {
    Heading,
    Setting(Setting),
    Comment,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Setting {
    /// In lower case.
    pub section: String,
    pub subsection: Option<String>,
    /// In lower case.
    pub name: String,
    /// With its quotes and escapes undone, and its lines joined.
    pub value: String,
}

/// The parser's own error quotes the file, which may hold a key at that place.
#[derive(Debug, PartialEq)]
pub struct SyntaxError {
    pub line: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {} is not valid in git's config. Correct that line", self.line)
    }
}

impl std::error::Error for SyntaxError {}

impl Statement {
    /// The text to search for a key. A setting is `name = value`, so that no quote or line break splits its value.
    pub fn on_one_line(&self) -> String {
        match &self.item {
            Item::Setting(Setting { name, value, .. }) => format!("{name} = {}", value.replace('\n', " ")),
            Item::Heading | Item::Comment => self.text.clone(),
        }
    }
}

impl Setting {
    /// Whether the setting is `key`, such as `core.hookspath`, in any subsection. `key` is in lower case.
    pub fn is(&self, key: &str) -> bool {
        key.split_once('.') == Some((self.section.as_str(), self.name.as_str()))
    }

    pub fn is_include(&self) -> bool {
        self.is("include.path") || self.is("includeif.path")
    }
}

pub fn parse_config(text: &str) -> Result<Vec<Statement>, SyntaxError> {
    let events = Events::from_str(text).map_err(|error| SyntaxError { line: error.line_number() })?;
    let mut statements = Vec::new();
    let mut line = 1;
    // The setting that is being read: its heading and name, its first line, its text, and its value as spelled.
    let mut setting = Setting::default();
    let (mut first_line, mut spelled, mut value) = (line, String::new(), String::new());
    for event in events.iter() {
        let text = event.to_string();
        spelled.push_str(&text);
        match event {
            EventRef::SectionHeader { name, subsection_name, .. } => {
                setting.section = name.to_string().to_ascii_lowercase();
                setting.subsection = subsection_name.map(ToString::to_string);
                statements.push(Statement { line, text, item: Item::Heading });
            }
            EventRef::Comment { .. } => statements.push(Statement { line, text, item: Item::Comment }),
            EventRef::SectionValueName(_) => {
                setting.name = text.to_ascii_lowercase();
                (first_line, spelled, value) = (line, text, String::new());
            }
            EventRef::ValueNotDone(part) => value.push_str(&part.to_string()),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                value.push_str(&part.to_string());
                setting.value = gix_config::value::normalize(value.as_str()).to_string();
                statements.push(Statement {
                    line: first_line,
                    text: spelled.clone(),
                    item: Item::Setting(setting.clone()),
                });
            }
            EventRef::Newline(_) => line += text.matches('\n').count(),
            EventRef::Whitespace(_) | EventRef::KeyValueSeparator => {}
        }
    }
    Ok(statements)
}

/// The settings in `text`. git refuses a file with a syntax error, so such a file sets nothing.
pub(crate) fn settings_in(text: &str) -> impl Iterator<Item = Setting> + use<> {
    parse_config(text).unwrap_or_default().into_iter().filter_map(|statement| match statement.item {
        Item::Setting(setting) => Some(setting),
        Item::Heading | Item::Comment => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_however_it_is_spelled() {
        for text in [
            "[core]\nhooksPath = my hooks\n",
            "\u{feff}[CORE]\r\n\tHOOKSPATH=my hooks\r\n",
            "[core] hookspath = \"my hooks\" ; a comment",
            "# a comment\n[core]\nhooksPath = my\" \"ho\\\noks # more\n",
            "[core]\r\nhooksPath = my \\\r\nhooks\r\n",
        ] {
            let settings: Vec<Setting> = settings_in(text).collect();
            assert!(settings.len() == 1 && settings[0].is("core.hookspath"), "{text:?}");
            assert_eq!(settings[0].value, "my hooks", "{text:?}");
        }
    }

    #[test]
    fn statements_keep_their_lines_and_their_text() {
        let statements = parse_config("\n[url \"a]\\\"b\"] x = 1\\\n2 # c\n\n  flag\n").unwrap();
        let found: Vec<(usize, &str)> = statements.iter().map(|it| (it.line, it.text.as_str())).collect();
        assert_eq!(found, [(2, "[url \"a]\\\"b\"]"), (2, "x = 1\\\n2"), (3, "# c"), (5, "flag")]);
        assert_eq!(statements[1].on_one_line(), "x = 12");
        assert!(matches!(&statements[1].item, Item::Setting(it) if it.subsection.as_deref() == Some("a]\"b")));
    }

    #[test]
    fn a_syntax_error_names_its_line_and_quotes_nothing() {
        let error = parse_config("[a]\nb = 1\ntoken = \"hunter2\n").unwrap_err();
        assert_eq!(error.to_string(), "line 3 is not valid in git's config. Correct that line");
    }
}
