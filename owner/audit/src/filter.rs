//! Which rows of the log are wanted, and the SQL that selects them.

use admin::audit_log::Decision;
use rusqlite::types::Value;

/// The store's maintenance, which is on record but is not what agents did.
const MAINTENANCE: &str = "'init', 'secret_add', 'secret_remove', 'store_open', 'store_close', 'store_passphrase'";

const SEARCHED_COLUMNS: [&str; 5] = ["summary", "preset", "client", "outcome_data", "action"];
const MOST_WORDS: usize = 32;

#[derive(Debug, Default, Clone)]
pub struct Filter {
    pub since: Option<jiff::Timestamp>,
    pub decisions: Vec<String>,
    pub preset: Option<String>,
    pub session: Option<String>,
    pub run: Option<String>,
    /// Only calls that ran, and could change something.
    pub only_writes: bool,
    pub only_failed: bool,
    /// An approval, and the calls inside the window that it opened. They come oldest first.
    pub window: Option<i64>,
    /// Words that are all in the summary, the outcome, the preset, the client or the tool, in any letter case.
    pub search: Option<String>,
    /// Only the rows with these ids.
    pub among: Option<Vec<i64>>,
    /// Only rows with a lower id than this.
    pub before: Option<i64>,
    /// Only rows with this id or a higher one.
    pub from: Option<i64>,
    pub with_maintenance: bool,
    pub limit: Option<u32>,
}

/// The text of a WHERE clause, and the values of its numbered parameters.
pub(crate) struct Conditions {
    pub sql: String,
    pub values: Vec<Value>,
}

impl Filter {
    pub(crate) fn is_oldest_first(&self) -> bool {
        self.window.is_some()
    }

    /// Narrows the filter to what is still wanted once the row with this id has been read.
    pub(crate) fn continue_after(&mut self, id: i64) {
        if self.is_oldest_first() {
            self.from = Some(id + 1);
        } else {
            self.before = Some(id);
        }
        if let Some(limit) = &mut self.limit {
            *limit -= 1;
        }
    }

    pub(crate) fn conditions(&self) -> Conditions {
        let mut conditions = Conditions { sql: "1".to_owned(), values: Vec::new() };
        if !self.decisions.is_empty() {
            let list = serde_json::json!(self.decisions).to_string();
            conditions.require("decision IN (SELECT value FROM json_each(?))", Some(list));
        }
        conditions.require("created_at >= ?", self.since.map(|since| format!("{since:.3}")));
        conditions.require("preset = ?", self.preset.clone());
        conditions.require("session = ?", self.session.clone());
        conditions.require("run = ?", self.run.clone());
        conditions.require("(id = ? OR via_event = ?)", self.window);
        let among = self.among.as_ref().map(|ids| serde_json::json!(ids).to_string());
        conditions.require("id IN (SELECT value FROM json_each(?))", among);
        conditions.require("id < ?", self.before);
        // No call inside a window is older than its approval.
        conditions.require("id >= ?", self.from.max(self.window));

        for word in self.search.iter().flat_map(|text| text.split_whitespace()).take(MOST_WORDS) {
            conditions.require(&in_any_column("LIKE ? ESCAPE '!'"), Some(like_pattern(word)));
            // LIKE is the faster, and knows letter case only in ASCII.
            conditions.require(&in_any_column("GLOB ?"), (!word.is_ascii()).then(|| glob_pattern(word)));
        }
        if self.only_writes {
            let ran = Decision::ALL.into_iter().filter(|decision| decision.ran()).map(Decision::word);
            let ran = serde_json::Value::from_iter(ran).to_string();
            conditions.require("decision IN (SELECT value FROM json_each(?)) AND writes", Some(ran));
        }
        if self.only_failed {
            conditions.sql += " AND failed";
        }
        if !self.with_maintenance {
            // An agent can name a tool anything, but its calls always have a session.
            conditions.sql += &format!(" AND (session IS NOT NULL OR action NOT IN ({MAINTENANCE}))");
        }
        conditions
    }
}

impl Conditions {
    /// Adds the condition unless `value` is `None`. Every `?` in the condition stands for that value.
    fn require(&mut self, condition: &str, value: Option<impl Into<Value>>) {
        let Some(value) = value else { return };
        self.values.push(value.into());
        let parameter = format!("?{}", self.values.len());
        self.sql += &format!(" AND {}", condition.replace('?', &parameter));
    }
}

fn in_any_column(test: &str) -> String {
    format!("({})", SEARCHED_COLUMNS.map(|column| format!("{column} {test}")).join(" OR "))
}

/// Finds `word` anywhere, with `!` as its escape, and with any character in place of one that is not ASCII.
fn like_pattern(word: &str) -> String {
    let escaped = word.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    format!("%{}%", escaped.replace(|character: char| !character.is_ascii(), "_"))
}

/// Finds `word` anywhere, with each letter in either case.
fn glob_pattern(word: &str) -> String {
    let mut pattern = String::from("*");
    for character in word.chars() {
        let cases = [character.to_lowercase().to_string(), character.to_uppercase().to_string()];
        let others: String = cases.into_iter().filter(|case| case.chars().count() == 1).collect();
        // Brackets make a wildcard literal. These three characters are literal only outside brackets.
        if matches!(character, ']' | '^' | '-') {
            pattern.push(character);
        } else {
            pattern += &format!("[{character}{others}]");
        }
    }
    pattern + "*"
}
