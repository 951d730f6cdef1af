//! Reading a table key by key. Errors name the key and never quote its value, which may be a pasted secret.

use std::collections::BTreeMap;

use policy::{Pattern, check_secret_name, check_stored_name};
use protocol::text::{clip, visible};
use serde::de::DeserializeOwned;

pub(crate) struct TableReader {
    table: toml::Table,
    /// The path to this table, such as `auth.`.
    prefix: String,
    /// The start of the names of a server's own secrets, which only that server may use.
    own_secrets: Option<String>,
}

/// A type that a key can have, in a user's words.
pub(crate) trait Shape: DeserializeOwned {
    const EXPECTED: &'static str;
}

macro_rules! shapes {
    ($($type:ty => $expected:literal,)*) => {
        $(impl Shape for $type { const EXPECTED: &'static str = $expected; })*
    };
}

shapes! {
    String => "a string in quotes",
    bool => "true or false",
    u16 => "a whole number from 0 to 65535",
    u64 => "a whole number that is not negative",
    i64 => "a whole number",
    Vec<String> => "a list of strings, such as [\"a\", \"b\"]",
    Vec<u64> => "a list of whole numbers",
    BTreeMap<String, String> => "a table of strings, such as { a = \"b\" }",
    toml::Table => "a table",
    Vec<toml::Value> => "a list",
    Vec<toml::Table> => "a list of tables, each begun with a [[double-bracketed]] line",
}

impl TableReader {
    pub fn new(table: toml::Table, prefix: &str) -> Self {
        Self { table, prefix: prefix.to_owned(), own_secrets: None }
    }

    pub fn with_own_secrets(self, start: &str) -> Self {
        Self { own_secrets: Some(start.to_owned()), ..self }
    }

    pub fn problem(&self, key: &str, problem: impl std::fmt::Display) -> String {
        format!("`{}{key}` {problem}", self.prefix)
    }

    /// Fails on the first key that is not in `known`.
    pub fn only(&self, known: &[&str]) -> Result<(), String> {
        self.unknown(known).next().map_or(Ok(()), Err)
    }

    pub fn unknown<'a>(&'a self, known: &'a [&str]) -> impl Iterator<Item = String> + 'a {
        self.table.keys().filter(|key| !known.contains(&key.as_str())).map(|key| {
            let lower = key.to_lowercase();
            let nearest = known.iter().map(|known| (strsim::damerau_levenshtein(&lower, known), known)).min();
            let hint = match nearest {
                Some((distance, known)) if distance <= 1 + known.len() / 4 => format!(" (did you mean `{known}`?)"),
                _ => String::new(),
            };
            self.problem(&visible(&clip(key, 60)), format!("is not a known key{hint}"))
        })
    }

    /// The keys that nothing has read and that are set to something.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        let is_set =
            |value: &toml::Value| value.as_bool() != Some(false) && !value.as_array().is_some_and(Vec::is_empty);
        self.table.iter().filter(move |(_, value)| is_set(value)).map(|(key, _)| key.as_str())
    }

    pub fn optional<T: Shape>(&mut self, key: &str) -> Result<Option<T>, String> {
        let value = self.table.remove(key).map(toml::Value::try_into).transpose();
        value.map_err(|_| self.problem(key, format!("must be {}", T::EXPECTED)))
    }

    pub fn required<T: Shape>(&mut self, key: &str) -> Result<T, String> {
        self.optional(key)?.ok_or_else(|| self.problem(key, "is missing"))
    }

    pub fn non_empty(&mut self, key: &str) -> Result<String, String> {
        let text: String = self.required(key)?;
        if text.trim().is_empty() { Err(self.problem(key, "is empty")) } else { Ok(text) }
    }

    pub fn or_default<T: Shape + Default>(&mut self, key: &str) -> Result<T, String> {
        Ok(self.optional(key)?.unwrap_or_default())
    }

    pub fn table(&mut self, key: &str) -> Result<Option<Self>, String> {
        let prefix = format!("{}{key}.", self.prefix);
        Ok(self.optional(key)?.map(|table| Self { table, prefix, own_secrets: self.own_secrets.clone() }))
    }

    /// One of a few words, in any letter case.
    pub fn word<T: Copy>(&mut self, key: &str, words: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(word) = self.optional::<String>(key)? else { return Ok(None) };
        match words.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim())) {
            Some((_, value)) => Ok(Some(*value)),
            None => {
                let known: Vec<&str> = words.iter().map(|(known, _)| *known).collect();
                Err(self.problem(key, format!("must be one of: {}", known.join(", "))))
            }
        }
    }

    pub fn required_word<T: Copy>(&mut self, key: &str, words: &[(&str, T)]) -> Result<T, String> {
        self.word(key, words)?.ok_or_else(|| self.problem(key, "is missing"))
    }

    pub fn number(&mut self, key: &str, range: std::ops::RangeInclusive<u64>) -> Result<Option<u64>, String> {
        match self.optional(key)? {
            Some(number) if !range.contains(&number) => {
                Err(self.problem(key, format!("must be from {} to {}", range.start(), range.end())))
            }
            number => Ok(number),
        }
    }

    pub fn optional_secret(&mut self, key: &str) -> Result<Option<String>, String> {
        let Some(name) = self.optional::<String>(key)? else { return Ok(None) };
        let is_own = self.own_secrets.as_ref().is_some_and(|start| name.starts_with(start));
        let checked = if is_own { check_stored_name(&name) } else { check_secret_name(&name) };
        checked.map_err(|problem| self.problem(key, format!("cannot be used: {problem}")))?;
        Ok(Some(name))
    }

    pub fn secret(&mut self, key: &str) -> Result<String, String> {
        self.optional_secret(key)?.ok_or_else(|| self.problem(key, "is missing"))
    }

    pub fn patterns(&mut self, key: &str) -> Result<Vec<Pattern>, String> {
        let sources: Vec<String> = self.or_default(key)?;
        sources.into_iter().map(|source| Pattern::new(source).map_err(|problem| self.problem(key, problem))).collect()
    }

    pub fn pattern(&mut self, key: &str) -> Result<Option<Pattern>, String> {
        self.optional(key)?.map(Pattern::new).transpose().map_err(|problem| self.problem(key, problem))
    }

    /// Any value, as the text of its JSON.
    pub fn json(&mut self, key: &str) -> Option<String> {
        self.table.remove(key).map(|value| as_json(&value).to_string())
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Whether the key holds `word`, in any letter case. The key stays unread.
    pub fn has_word(&self, key: &str, word: &str) -> bool {
        self.table.get(key).and_then(toml::Value::as_str).is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// The key's number. The key stays unread.
    pub fn peek_number(&self, key: &str) -> Option<u64> {
        self.table.get(key)?.as_integer()?.try_into().ok()
    }

    /// The keys that are still unread.
    pub fn names(&self) -> Vec<String> {
        self.table.keys().cloned().collect()
    }

    pub fn text_or_number(&mut self, key: &str) -> Result<Option<String>, String> {
        match self.table.get(key) {
            Some(toml::Value::Integer(_)) => Ok(self.optional::<i64>(key)?.map(|number| number.to_string())),
            _ => self.optional(key),
        }
    }

    /// A list of tables, each with a `name` of its own.
    pub fn named_tables<T>(
        &mut self,
        key: &str,
        read: impl Fn(String, Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut names = Vec::new();
        let mut items = Vec::new();
        for table in self.or_default::<Vec<toml::Table>>(key)? {
            let mut keys = Self::new(table, &format!("{}{key}.", self.prefix));
            let name: String = keys.required("name")?;
            if name.is_empty() || visible(&name) != name || names.contains(&name) {
                return Err(keys.problem(
                    "name",
                    format!("must be visible text, and differ from the others: `{}`", visible(&clip(&name, 60))),
                ));
            }
            keys.prefix += &format!("{name}.");
            names.push(name.clone());
            items.push(read(name, keys)?);
        }
        Ok(items)
    }

    /// An RFC 3339 time, in quotes or as TOML's own.
    pub fn time(&mut self, key: &str) -> Result<Option<jiff::Timestamp>, String> {
        let text = match self.table.remove(key) {
            None => return Ok(None),
            Some(toml::Value::String(text)) => text,
            Some(other) => other.as_datetime().map(ToString::to_string).unwrap_or_default(),
        };
        text.parse()
            .map(Some)
            .map_err(|_| self.problem(key, "must be a time with its zone, such as \"2030-01-01T00:00:00Z\""))
    }
}

/// A table as JSON with sorted keys.
pub(crate) fn canonical(table: &toml::Table) -> String {
    let mut json: serde_json::Value = table.iter().map(|(key, value)| (key.as_str(), as_json(value))).collect();
    json.sort_all_objects();
    json.to_string()
}

fn as_json(value: &toml::Value) -> serde_json::Value {
    match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.iter().map(as_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, value)| (key.as_str(), as_json(value))).collect(),
    }
}
