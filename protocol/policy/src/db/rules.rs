//! What a database preset allows: its named queries, and free SQL if it says so.

use protocol::prompt::Field;
use protocol::text::some_of;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::bound::{BoundQuery, fit};
use super::engine::Engine;
use super::free_sql::FreeSql;
use super::query::Query;
use crate::allow_list::{AllowList, Allowed, Entry, Listed};
use crate::approval::Approval;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DbRules {
    pub engine: Engine,
    pub queries: Vec<Query>,
    pub expose_as_tools: bool,
    pub sql: FreeSql,
}

impl DbRules {
    pub(crate) fn check(
        &self,
        name: &str,
        in_order: &[Box<RawValue>],
        by_name: &[(String, Box<RawValue>)],
    ) -> Result<Allowed<BoundQuery>, String> {
        let Some(query) = self.queries.iter().find(|query| query.name == name) else {
            let names = some_of(self.queries.iter().map(|query| &query.name), 30);
            return Err(format!("the preset has no such query. It has: {names}"));
        };
        let statements =
            query.statements(self.engine).map_err(|problem| format!("query `{name}` cannot run: {problem}"))?;
        let mut values = Vec::new();
        for (index, (value, declared)) in query.arrange(in_order, by_name)?.into_iter().zip(&query.types).enumerate() {
            let value = fit(self.engine, value, declared);
            values.push(value.map_err(|expected| format!("{} ({declared}) must be {expected}", query.label(index)))?);
        }
        let because = format!("`{name}` is one of the preset's queries, and the parameters fit");
        Ok(Allowed::by_rule(BoundQuery { query: query.clone(), statements, values, is_free: false }, None, because))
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
}

impl AllowList for DbRules {
    fn kind(&self) -> &'static str {
        self.engine.name()
    }

    fn tools(&self) -> &'static str {
        if self.sql == FreeSql::Off { "db_query" } else { "db_query, db_sql or db_schema" }
    }

    fn own_approvals(&self) -> Vec<Approval> {
        Vec::new()
    }

    fn describe(&self) -> Vec<Field> {
        let line = |query: &Query| {
            let defaults = query
                .parameters
                .iter()
                .filter_map(|it| Some(format!(", {} = {} by default", it.name, it.default.as_ref()?)));
            format!("{} ({}{}) runs {}", query.name, query.access(), defaults.collect::<String>(), query.template)
        };
        let named = self.queries.iter().map(|query| Field::new("Named", line(query)));
        self.sql.describe().map(|reach| Field::new("Free SQL", reach)).into_iter().chain(named).collect()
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
            if !query.parameters.is_empty() {
                entry["params"] = listed_parameters(query);
            }
            if let Some(tool) = listed.tool_of(&query.name) {
                entry["tool"] = tool.into();
            }
            queries.push(entry);
        }
        listed.set_list("queries", queries);
        if self.sql != FreeSql::Off {
            listed.set("sql", self.sql.word().into());
        }
    }
}

fn listed_parameters(query: &Query) -> Value {
    let mut listed = Vec::new();
    for (parameter, declared) in query.parameters.iter().zip(&query.types) {
        let mut entry = json!({"name": parameter.name, "type": declared, "description": parameter.description});
        if let Some(default) = &parameter.default {
            entry["default"] = serde_json::from_str(default).unwrap_or_default();
        }
        listed.push(entry);
    }
    listed.into()
}
