//! Reading a tool's arguments as agents really send them.

use protocol::limits::{self, at_most};
use protocol::shape::Json;
use protocol::shape::json::is_container;
use protocol::text::{clip, visible};

/// More than any tool takes. Unknown ones are dropped.
const MOST_ARGUMENTS: usize = 64;

pub struct Arguments(Vec<(String, Json)>);

impl Arguments {
    pub fn parse(raw: &str) -> Result<Self, String> {
        let json =
            Json::parse(raw).ok_or("the arguments nest more than 100 levels deep, or have a broken \\u escape")?;
        let json = unwrapped(json);
        if !json.text().starts_with('{') {
            return Err("the arguments must be an object".to_owned());
        }
        Ok(Self(json.entries().take(MOST_ARGUMENTS).filter(|(_, value)| value.text() != "null").collect()))
    }

    /// The argument as it came. `null` counts as absent.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        let index = self.0.iter().rposition(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }

    pub fn optional_string(&mut self, name: &str) -> Result<Option<String>, String> {
        self.take(name).map(|value| value.as_string().ok_or_else(|| format!("`{name}` must be a string"))).transpose()
    }

    pub fn string(&mut self, name: &str) -> Result<String, String> {
        self.optional_string(name)?.ok_or_else(|| format!("the argument `{name}` is missing"))
    }

    /// An object or a list, by its opening bracket, also where it came as the string of its JSON.
    pub fn container(&mut self, name: &str, bracket: char) -> Result<Option<Json>, String> {
        match self.take(name).map(unwrapped) {
            Some(value) if value.text().starts_with(bracket) => Ok(Some(value)),
            Some(value) if !matches!(value.text(), "\"\"" | "\"null\"") => {
                Err(format!("`{name}` must be {}", if bracket == '{' { "an object" } else { "a list" }))
            }
            _ => Ok(None),
        }
    }

    /// All the arguments, as [`Self::pairs`] reads one object.
    pub fn into_pairs(self) -> Result<Vec<(String, String)>, String> {
        Self(vec![("params".to_owned(), Json::object(self.0))]).pairs("params")
    }

    /// An object of strings, numbers and booleans as text pairs. A list repeats its key.
    pub fn pairs(&mut self, name: &str) -> Result<Vec<(String, String)>, String> {
        let mut pairs = Vec::new();
        for (key, value) in self.container(name, '{')?.iter().flat_map(Json::entries) {
            let items: Vec<Json> = match value.text() {
                "null" => continue,
                list if list.starts_with('[') => {
                    value.entries().map(|(_, item)| item).take(limits::QUERY_PAIRS + 1).collect()
                }
                _ => vec![value],
            };
            for item in items {
                if is_container(item.text()) || item.text() == "null" {
                    let key = visible(&clip(&key, 60));
                    return Err(format!(
                        "`{name}.{key}` must be a string, number, boolean or a list of those; write nested keys as \"a[b]\""
                    ));
                }
                at_most(&format!("a key in `{name}`"), key.len(), limits::QUERY_BYTES, "bytes")?;
                pairs.push((key.clone(), item.as_string().unwrap_or_else(|| item.into_text())));
            }
            if pairs.len() > limits::QUERY_PAIRS {
                return Err(format!("`{name}` has more than the limit of {} pairs", limits::QUERY_PAIRS));
            }
        }
        Ok(pairs)
    }
}

fn unwrapped(value: Json) -> Json {
    value.as_string().and_then(|text| Json::parse(&text)).filter(|inner| is_container(inner.text())).unwrap_or(value)
}
