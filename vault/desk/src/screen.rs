//! Fitting a prompt to what a notification or a dialog shows. Only a screen that ends the whole text can approve.

use protocol::prompt::{Choice, Prompt};

/// A notification cuts a longer title.
const TITLE_COLUMNS: usize = 48;
/// The labels of the lines that say what is to be done, and where.
#[cfg(target_os = "linux")]
const LEADING_LABELS: [&str; 5] = ["Request", "Command", "Query", "Remote", "Host"];

/// How much text can be seen at once.
#[derive(Clone, Copy)]
pub struct TextArea {
    pub columns: usize,
    pub rows: usize,
}

/// One notification, or one dialog.
pub struct Screen {
    pub title: String,
    pub body: String,
    pub buttons: Vec<(Press, String)>,
    pub is_confidential: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Press {
    Choice(Choice),
    /// Shows the next screen, and approves nothing.
    ReadMore,
}

impl Press {
    pub const DENY: Self = Self::Choice(Choice::Deny);

    /// The name of the notification's action for this press.
    #[cfg(target_os = "linux")]
    pub fn key(self) -> &'static str {
        match self {
            Self::Choice(choice) => choice.key(),
            Self::ReadMore => "read",
        }
    }
}

impl Screen {
    pub fn whole(prompt: &Prompt) -> Self {
        Self {
            title: prompt.title().to_owned(),
            body: format!("{}{}", long_title(prompt), prompt.body()),
            buttons: prompt.buttons().into_iter().map(|(choice, label)| (Press::Choice(choice), label)).collect(),
            is_confidential: prompt.is_confidential(),
        }
    }

    /// The start of a prompt that does not fit: the preset, the action and the target. This screen cannot approve.
    #[cfg(target_os = "linux")]
    pub fn summary(prompt: &Prompt, area: TextArea) -> Self {
        let mut fields: Vec<&(String, String)> = prompt.fields().iter().collect();
        let rank = |label: &str| LEADING_LABELS.iter().position(|leading| *leading == label).unwrap_or(usize::MAX);
        fields.sort_by_key(|(label, _)| rank(label));
        if prompt.is_confidential() {
            fields.truncate(1);
        }
        let text: String = fields.iter().map(|(label, value)| format!("{label}: {value}\n")).collect();
        let text = long_title(prompt) + &text;
        let start: String = rows_of(&text, area.columns).into_iter().take(area.rows - 1).collect();
        Self {
            title: prompt.title().to_owned(),
            body: format!("{}\n… and more", start.trim_end()),
            buttons: buttons_to_read("Read all to approve"),
            is_confidential: false,
        }
    }

    /// The whole prompt, for a surface that does not scroll. Only the last page can approve.
    pub fn pages(prompt: &Prompt, area: TextArea) -> Vec<Self> {
        let whole = Self::whole(prompt);
        let rows = rows_of(&whole.body, area.columns);
        let count = rows.len().div_ceil(area.rows);
        if count <= 1 {
            return vec![whole];
        }
        let mut pages = Vec::new();
        for (number, rows) in (1..).zip(rows.chunks(area.rows)) {
            pages.push(Self {
                title: format!("({number}/{count}) {}", whole.title),
                body: rows.concat(),
                buttons: if number == count { whole.buttons.clone() } else { buttons_to_read("Read on to approve") },
                is_confidential: whole.is_confidential,
            });
        }
        pages
    }

    pub fn fits(&self, area: TextArea) -> bool {
        rows_of(&self.body, area.columns).len() <= area.rows
    }
}

fn buttons_to_read(label: &str) -> Vec<(Press, String)> {
    vec![(Press::ReadMore, label.to_owned()), (Press::DENY, "Deny".to_owned())]
}

/// A title that would be cut is repeated as the first line.
fn long_title(prompt: &Prompt) -> String {
    let title = prompt.title();
    if width(title) <= TITLE_COLUMNS {
        String::new()
    } else {
        format!("{}\n", title.trim_start_matches("mcp-warden: "))
    }
}

/// The rows that `text` takes when it wraps between words. Together the rows are exactly `text`.
pub fn rows_of(text: &str, columns: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    for mut rest in text.split_inclusive('\n') {
        while !rest.is_empty() {
            let (row, after) = rest.split_at(end_of_row(rest, columns));
            rows.push(row);
            rest = after;
        }
    }
    rows
}

fn end_of_row(line: &str, columns: usize) -> usize {
    let mut used = 0;
    for (at, character) in line.char_indices().filter(|(_, character)| *character != '\n') {
        used += width_of(character);
        if used > columns {
            return line[..at].rfind(' ').map_or(at, |space| space + 1);
        }
    }
    line.len()
}

fn width(text: &str) -> usize {
    text.chars().map(width_of).sum()
}

/// An upper bound: an agent could push the end of its text out of sight with wide characters.
fn width_of(character: char) -> usize {
    match character {
        'M' | 'W' | '@' | '%' => 2,
        _ if character.is_ascii() => 1,
        _ if character.len_utf8() == 2 => 2,
        _ => 4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_wide_characters_take_more_room() {
        let cases: [(&str, &[&str]); 4] = [
            ("ab cd ef", &["ab ", "cd ef"]),
            ("abcdefg", &["abcde", "fg"]),
            ("a\nb", &["a\n", "b"]),
            ("日本語", &["日", "本", "語"]),
        ];
        for (text, rows) in cases {
            assert_eq!(rows_of(text, 5), rows);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_summary_leads_with_the_request_and_cannot_approve() {
        let prompt = Prompt::new("t").field("Passphrase", "hush").field("Request", "GET /a");
        let summary = Screen::summary(&prompt.confidential(), TextArea { columns: 44, rows: 5 });
        assert_eq!(summary.body, "Request: GET /a\n… and more");
        let presses: Vec<Press> = summary.buttons.iter().map(|(press, _)| *press).collect();
        assert_eq!(presses, [Press::ReadMore, Press::DENY]);
    }

    #[test]
    fn pages_hold_the_whole_text_and_only_the_last_approves() {
        let pieces = ["a", "b", " ", "/", "W", "é", "日", "long-word-without-any-space"];
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..300 {
            let area = TextArea { columns: random.usize(8..50), rows: random.usize(2..7) };
            let mut prompt = Prompt::new("mcp-warden: allow?");
            for _ in 0..random.usize(1..5) {
                let value: String = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).collect();
                prompt = prompt.field("Value", &value);
            }
            let pages = Screen::pages(&prompt, area);
            assert_eq!(pages.iter().map(|page| page.body.as_str()).collect::<String>(), prompt.body());
            for (number, page) in (1..).zip(&pages) {
                let approves = page.buttons.iter().any(|(press, _)| *press == Press::Choice(Choice::Approve));
                assert_eq!(approves, number == pages.len());
                assert!(page.fits(area));
            }
        }
    }
}
