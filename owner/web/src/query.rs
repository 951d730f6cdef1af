//! The names and values in a page's address.

use anyhow::{Context, Result};
use jiff::Timestamp;

/// These parameters say where in a list a page is, and not which list it is.
const POSITION: [&str; 3] = ["before", "from", "refresh"];

/// An error for which the address is to blame, and not the log.
#[derive(Debug)]
pub struct BadAddress(pub String);

impl std::fmt::Display for BadAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    /// Leaves out the empty fields that a form sends.
    pub fn parse(query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self(pairs.filter(|(name, value)| name != "token" && !value.trim().is_empty()).collect())
    }

    pub fn of(name: &str, value: impl ToString) -> Self {
        Self::default().with(name, value)
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut query = self.without(name);
        query.0.push((name.to_owned(), value.to_string()));
        query
    }

    pub fn without(&self, unwanted: &str) -> Self {
        Self(self.0.iter().filter(|(name, _)| name != unwanted).cloned().collect())
    }

    /// The newest page of the same list.
    pub fn without_position(&self) -> Self {
        POSITION.iter().fold(self.clone(), |query, name| query.without(name))
    }

    pub fn text(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, wanted: &str) -> Option<i64> {
        self.text(wanted)?.parse().ok()
    }

    pub fn time(&self, wanted: &str) -> Result<Option<Timestamp>> {
        let time = self.text(wanted).map(str::parse).transpose();
        time.with_context(|| BadAddress(format!("`{wanted}` must be a time such as 2030-01-01T00:00:00Z")))
    }

    /// The name may be repeated, and each value may be a list with commas.
    pub fn words(&self, wanted: &str) -> Vec<String> {
        let lists = self.0.iter().filter(|(name, _)| name == wanted);
        lists.flat_map(|(_, list)| list.split(',')).map(|word| word.trim().to_lowercase()).collect()
    }

    /// Whether `live.js` asks, and not the owner.
    pub fn is_refresh(&self) -> bool {
        self.text("refresh").is_some()
    }

    pub fn address(&self, path: &str) -> String {
        format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}
