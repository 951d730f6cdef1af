//! Named queries. The agent gives a name and values, never a statement.

use serde::{Deserialize, Serialize};

use super::{Allowed, Request};
use crate::shape::Json;
use crate::shape::json::is_container;
use crate::sql::{self, Class};
use crate::text::some_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Postgres,
    Mysql,
    Redis,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DbRules {
    pub engine: Engine,
    pub queries: Vec<Query>,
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

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
        }
    }

    /// How many values `template` has places for.
    pub(crate) fn placeholders(self, template: &str) -> Result<usize, String> {
        match self {
            _ if template.trim().is_empty() => Err("is empty".to_owned()),
            Self::Postgres => Ok(sql::postgres::highest_placeholder(template)),
            Self::Mysql => Ok(sql::mysql::count_placeholders(template)),
            Self::Redis => sql::redis::highest_placeholder(template),
        }
    }
}

impl DbRules {
    pub(super) fn check(&self, name: &str, values: &[Box<serde_json::value::RawValue>]) -> Result<Allowed, String> {
        let query = self.queries.iter().find(|query| query.name == name);
        let names = || some_of(self.queries.iter().map(|query| &query.name), 30);
        let query = query.ok_or_else(|| format!("the preset has no such query. It has: {}", names()))?;
        let (given, wanted) = (values.len(), query.types.len());
        if given != wanted {
            let fault = if given < wanted {
                format!("parameter {} is missing", given + 1)
            } else {
                format!("parameter {} is one too many", wanted + 1)
            };
            return Err(format!(
                "{fault}: query `{name}` takes {wanted} ({}), and got {given}",
                some_of(&query.types, 32)
            ));
        }
        let fit = |(index, (value, declared)): (usize, (&serde_json::value::RawValue, &String))| {
            let value = Json::parse(value.get())
                .ok_or("JSON that nests less deeply")
                .and_then(|value| self.fit(value, declared));
            value.map_err(|expected| format!("parameter {} ({declared}) must be {expected}", index + 1))
        };
        let values = values.iter().map(Box::as_ref).zip(&query.types).enumerate().map(fit).collect::<Result<_, _>>()?;
        let because = format!("`{name}` is one of the preset's queries, and the parameters fit");
        Ok(Allowed { request: Request::Query(BoundQuery { query: query.clone(), values }), approval: None, because })
    }

    /// A number or a boolean that came as a string becomes itself. The server judges the types that we do not know.
    fn fit(&self, value: Json, declared: &str) -> Result<Json, &'static str> {
        if self.engine == Engine::Redis {
            return if is_container(value.text()) || value.text() == "null" {
                Err("a string, a number or a boolean")
            } else {
                Ok(value)
            };
        }
        let bare = value.as_string().and_then(|text| Json::parse(&text)).unwrap_or_else(|| value.clone());
        match Class::of(declared) {
            _ if value.text() == "null" => Ok(value),
            Class::Integer => bare
                .text()
                .trim_end_matches(".0")
                .parse::<i128>()
                .map(|number| Json::of(&number))
                .map_err(|_| "a whole number"),
            Class::Float if bare.text().parse::<f64>().is_ok() => Ok(bare),
            Class::Float if ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].contains(&value.text()) => Ok(value),
            Class::Float => Err("a number"),
            Class::Boolean => bare.text().parse::<bool>().map(|_| bare).map_err(|_| "true or false"),
            Class::Text if is_container(value.text()) => Err("a string"),
            Class::Bytes if sql::bytes(&value).is_none() => Err("a string of base64"),
            _ => Ok(value),
        }
    }

    pub(super) fn describe(&self) -> Vec<(&'static str, String)> {
        let line = |query: &Query| {
            format!(
                "{} ({}) runs {}",
                query.name,
                if query.readonly { "read-only" } else { "may write" },
                query.template
            )
        };
        self.queries.iter().map(|query| ("Named", line(query))).collect()
    }
}
