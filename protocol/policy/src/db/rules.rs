//! Named queries. The agent gives a name and values, never a statement.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use protocol::json::{Json, is_container};
use protocol::prompt::Field;
use protocol::text::some_of;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::engine::{Engine, ValueClass};
use crate::allow_list::{AllowList, Allowed, Entry, Listed, Scrub, start_of};
use crate::approval::Approval;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DbRules {
    pub engine: Engine,
    pub queries: Vec<Query>,
    pub expose_as_tools: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub description: String,
    pub template: String,
    pub types: Vec<String>,
    pub readonly: bool,
}

#[derive(Debug, Serialize)]
pub struct BoundQuery {
    pub query: Query,
    pub values: Vec<Json>,
}

impl DbRules {
    pub(crate) fn check(&self, name: &str, given: &[Box<RawValue>]) -> Result<Allowed<BoundQuery>, String> {
        let Some(query) = self.queries.iter().find(|query| query.name == name) else {
            let names = some_of(self.queries.iter().map(|query| &query.name), 30);
            return Err(format!("the preset has no such query. It has: {names}"));
        };
        query.check_count(given.len())?;
        let mut values = Vec::new();
        for (index, (value, declared)) in given.iter().zip(&query.types).enumerate() {
            let value = self.fit(value, declared);
            values.push(value.map_err(|expected| format!("parameter {} ({declared}) must be {expected}", index + 1))?);
        }
        let because = format!("`{name}` is one of the preset's queries, and the parameters fit");
        Ok(Allowed::by_rule(BoundQuery { query: query.clone(), values }, None, because))
    }

    /// The queries that have none of these names.
    pub(crate) fn unused(&self, called: &[&str]) -> Vec<Entry> {
        let mut unused = Vec::new();
        for (index, query) in self.queries.iter().enumerate() {
            if !called.contains(&query.name.as_str()) {
                unused.push(Entry { key: "queries", index, text: query.name.clone() });
            }
        }
        unused
    }

    /// A number or a boolean that came as a string becomes itself. The server judges the types that we do not know.
    /// The error is what the value should have been.
    fn fit(&self, value: &RawValue, declared: &str) -> Result<Json, &'static str> {
        let value = Json::parse(value.get()).ok_or("JSON that nests less deeply")?;
        if self.engine == Engine::Redis {
            let is_scalar = !is_container(value.text()) && value.text() != "null";
            return if is_scalar { Ok(value) } else { Err("a string, a number or a boolean") };
        }
        let unquoted = value.as_string().and_then(|text| Json::parse(&text)).unwrap_or_else(|| value.clone());
        let is_base64 = || value.as_string().is_some_and(|text| STANDARD.decode(text).is_ok());
        match ValueClass::of(declared) {
            _ if value.text() == "null" => Ok(value),
            ValueClass::Integer => {
                let number: i128 = unquoted.text().trim_end_matches(".0").parse().map_err(|_| "a whole number")?;
                Ok(Json::of(&number))
            }
            ValueClass::Float if unquoted.text().parse::<f64>().is_ok() => Ok(unquoted),
            ValueClass::Float if ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].contains(&value.text()) => Ok(value),
            ValueClass::Float => Err("a number"),
            ValueClass::Boolean if matches!(unquoted.text(), "true" | "false") => Ok(unquoted),
            ValueClass::Boolean => Err("true or false"),
            ValueClass::Text if is_container(value.text()) => Err("a string"),
            ValueClass::Bytes if !is_base64() => Err("a string of base64"),
            _ => Ok(value),
        }
    }
}

impl Query {
    fn check_count(&self, given: usize) -> Result<(), String> {
        let wanted = self.types.len();
        let fault = match given.cmp(&wanted) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => format!("parameter {} is missing", given + 1),
            std::cmp::Ordering::Greater => format!("parameter {} is one too many", wanted + 1),
        };
        Err(format!("{fault}: query `{}` takes {wanted} ({}), and got {given}", self.name, some_of(&self.types, 32)))
    }

    fn access(&self) -> &'static str {
        if self.readonly { "read-only" } else { "may write" }
    }
}

impl BoundQuery {
    pub(crate) fn describe(&self, scrub: Scrub<'_>) -> Vec<Field> {
        let template = self.query.template.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut fields = vec![Field::new("Query", format!("{} ({}) {template}", self.query.name, self.query.access()))];
        for (index, value) in self.values.iter().enumerate() {
            fields.push(Field::new("Value", format!("{} = {}", index + 1, start_of(value.text(), scrub))));
        }
        fields
    }
}

impl AllowList for DbRules {
    fn kind(&self) -> &'static str {
        self.engine.name()
    }

    fn tools(&self) -> &'static str {
        "db_query"
    }

    fn own_approvals(&self) -> Vec<Approval> {
        Vec::new()
    }

    fn describe(&self) -> Vec<Field> {
        let line = |query: &Query| format!("{} ({}) runs {}", query.name, query.access(), query.template);
        self.queries.iter().map(|query| Field::new("Named", line(query))).collect()
    }

    fn list(&self, listed: &mut dyn Listed) {
        let mut queries = Vec::new();
        for query in &self.queries {
            let mut entry = json!({
                "name": query.name,
                "description": query.description,
                "param_types": query.types,
                "readonly": query.readonly,
            });
            if let Some(tool) = listed.tool_of(&query.name) {
                entry["tool"] = tool.into();
            }
            queries.push(entry);
        }
        listed.set_list("queries", queries);
    }
}
