//! Reading a tool's arguments as agents really send them.

use protocol::json::Json;
use protocol::json::is_container;
use protocol::limits::{self, at_most};
use protocol::text::{clip, visible};

use crate::unknown::UnknownArguments;

/// A limit on a call's arguments, which is well above what any tool takes.
const MOST_ARGUMENTS: usize = 64;

/// A call's arguments. A tool takes those that it knows, and what is left is unknown.
#[derive(Default)]
pub struct Arguments {
    remaining: Vec<Argument>,
    /// Every name that the tool has asked for.
    known: Vec<&'static str>,
    /// The known names that the call did not give.
    absent: Vec<&'static str>,
}

struct Argument {
    name: String,
    value: Json,
}

#[derive(Clone, Copy)]
pub enum Container {
    Object,
    List,
    Either,
}

impl Arguments {
    /// An argument that is `null` counts as absent.
    pub fn parse(raw: &str) -> Result<Self, String> {
        let json =
            Json::parse(raw).ok_or("the arguments nest more than 100 levels deep, or have a broken \\u escape")?;
        let json = out_of_string(json);
        if !Container::Object.holds(&json) {
            return Err("the arguments must be an object".to_owned());
        }
        let mut given: Vec<Argument> = Vec::new();
        for (name, value) in json.entries() {
            if value.text() == "null" {
                continue;
            }
            if given.iter().any(|earlier| earlier.name == name) {
                return Err(format!("the argument `{}` is given twice. Give it once", visible(&clip(&name, 60))));
            }
            if given.len() == MOST_ARGUMENTS {
                return Err(format!("the call has more than the limit of {MOST_ARGUMENTS} arguments"));
            }
            given.push(Argument { name, value });
        }
        Ok(Self { remaining: given, ..Self::default() })
    }

    /// Removes the argument, and gives its JSON unchanged.
    pub fn take(&mut self, name: &'static str) -> Option<Json> {
        self.known.push(name);
        let Some(index) = self.remaining.iter().position(|argument| argument.name == name) else {
            self.absent.push(name);
            return None;
        };
        Some(self.remaining.remove(index).value)
    }

    pub fn optional_string(&mut self, name: &'static str) -> Result<Option<String>, String> {
        let Some(value) = self.take(name) else { return Ok(None) };
        match value.as_string() {
            Some(text) => Ok(Some(text)),
            None => Err(format!("`{name}` must be a string")),
        }
    }

    pub fn string(&mut self, name: &'static str) -> Result<String, String> {
        self.optional_string(name)?.ok_or_else(|| format!("the argument `{name}` is missing"))
    }

    /// Takes an object or a list, which may also come as a string that holds its JSON.
    pub fn container(&mut self, name: &'static str, kind: Container) -> Result<Option<Json>, String> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let value = out_of_string(value);
        if kind.holds(&value) {
            return Ok(Some(value));
        }
        // Clients that send every argument as a string write an absent argument in one of these ways.
        if matches!(value.text(), "\"\"" | "\"null\"") {
            return Ok(None);
        }
        Err(format!("`{name}` must be {}", kind.description()))
    }

    /// Takes an object of strings, numbers and booleans, as pairs of text. A list gives a pair for each item.
    pub fn pairs(&mut self, name: &'static str) -> Result<Vec<(String, String)>, String> {
        match self.container(name, Container::Object)? {
            Some(object) => text_pairs(name, object.entries()),
            None => Ok(Vec::new()),
        }
    }

    /// Takes all the arguments, as [`Self::pairs`] reads one object.
    pub fn all_as_pairs(&mut self) -> Result<Vec<(String, String)>, String> {
        text_pairs("params", self.take_all())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = (String, Json)> {
        self.remaining.drain(..).map(|argument| (argument.name, argument.value))
    }

    /// The arguments that the tool did not take, if there are any.
    pub fn into_unknown(self) -> Option<UnknownArguments> {
        if self.remaining.is_empty() {
            return None;
        }
        let names = self.remaining.into_iter().map(|argument| argument.name).collect();
        Some(UnknownArguments { names, known: self.known, absent: self.absent })
    }
}

impl Container {
    pub fn holds(self, value: &Json) -> bool {
        match self {
            Self::Object => value.text().starts_with('{'),
            Self::List => value.text().starts_with('['),
            Self::Either => is_container(value.text()),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Object => "an object",
            Self::List => "a list",
            Self::Either => "a list, or an object of named values",
        }
    }
}

fn text_pairs(name: &str, members: impl Iterator<Item = (String, Json)>) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    for (key, value) in members {
        for item in items_of(value) {
            if is_container(item.text()) || item.text() == "null" {
                let key = visible(&clip(&key, 60));
                return Err(format!(
                    "`{name}.{key}` must be a string, number, boolean or a list of those; write nested keys as \"a[b]\""
                ));
            }
            at_most(&format!("a key in `{name}`"), key.len(), limits::QUERY_BYTES, "bytes")?;
            let text = item.as_string().unwrap_or_else(|| item.into_text());
            pairs.push((key.clone(), text));
        }
        if pairs.len() > limits::QUERY_PAIRS {
            return Err(format!("`{name}` has more than the limit of {} pairs", limits::QUERY_PAIRS));
        }
    }
    Ok(pairs)
}

/// The values that one key stands for. Of a long list, only enough items are read to tell that it is too long.
pub fn items_of(value: Json) -> Vec<Json> {
    if value.text() == "null" {
        Vec::new()
    } else if Container::List.holds(&value) {
        value.entries().map(|(_, item)| item).take(limits::QUERY_PAIRS + 1).collect()
    } else {
        vec![value]
    }
}

/// The object or list whose JSON this string holds, or else the value itself.
fn out_of_string(value: Json) -> Json {
    match value.as_string().and_then(|text| Json::parse(&text)) {
        Some(inner) if is_container(inner.text()) => inner,
        _ => value,
    }
}
