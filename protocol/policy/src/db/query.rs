//! A named query, and what is wrong with one.

use protocol::limits;
use protocol::text::{clip, some_of, visible};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::engine::Engine;
use super::statement::{Script, Statement, redis};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub description: String,
    pub template: String,
    pub types: Vec<String>,
    /// One parameter for each item of `types`, or none at all if the query does not name its parameters.
    pub parameters: Vec<QueryParameter>,
    pub readonly: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct QueryParameter {
    pub name: String,
    pub description: String,
    /// The default as JSON. Without a default, a call must give a value.
    pub default: Option<String>,
}

impl Query {
    /// How many values the placeholders in `template` take.
    pub fn value_count(engine: Engine, template: &str) -> Result<usize, String> {
        match engine {
            Engine::Redis => redis::highest_placeholder(template),
            Engine::Postgres | Engine::Mysql => Ok(Script::read(engine, template).value_count()),
        }
    }

    /// The query's statements, or why no call of the query could run. Redis has no statements.
    pub fn statements(&self, engine: Engine) -> Result<Vec<Statement>, String> {
        let declared = self.types.len();
        limits::at_most("it", declared, limits::QUERY_VALUES, "parameters")?;
        if engine == Engine::Redis {
            return Ok(Vec::new());
        }
        let script = Script::read(engine, &self.template);
        let needed = script.value_count();
        match script.statements.as_slice() {
            [] => Err("its template holds no statement".to_owned()),
            [_, _, ..] if self.readonly => {
                Err("a `readonly` query is one statement. Make a query of each, or take `readonly` off".to_owned())
            }
            several @ [_, _, ..] if several.iter().any(Statement::controls_the_transaction) => {
                Err("its statements run in one transaction by themselves. Leave out BEGIN and COMMIT".to_owned())
            }
            _ if needed != declared && !script.is_uncertain => {
                let syntax = engine.placeholder_syntax();
                Err(format!(
                    "the template has {needed} parameters, and {declared} are declared. Write them as {syntax}"
                ))
            }
            _ => Ok(script.statements),
        }
    }

    /// One value for each parameter, as JSON: by its place, by its name, or its default.
    pub(super) fn arrange<'a>(
        &'a self,
        in_order: &'a [Box<RawValue>],
        by_name: &'a [(String, Box<RawValue>)],
    ) -> Result<Vec<&'a str>, String> {
        let wanted = self.types.len();
        let wrong = |fault: String| {
            let takes = some_of((0..wanted).map(|index| self.signature(index)), 32);
            let given = in_order.len() + by_name.len();
            format!("{fault}: query `{}` takes {wanted} ({takes}), and got {given}", self.name)
        };
        if in_order.len() > wanted {
            return Err(wrong(format!("parameter {} is one too many", wanted + 1)));
        }
        let mut given: Vec<Option<&str>> =
            (0..wanted).map(|index| in_order.get(index).map(|value| value.get())).collect();
        for (name, value) in by_name {
            let shown = visible(&clip(name, 60));
            let index = self.index_of(name).ok_or_else(|| wrong(format!("there is no parameter `{shown}`")))?;
            if given[index].replace(value.get()).is_some() {
                return Err(wrong(format!("{} is given twice", self.label(index))));
            }
        }
        let mut values = Vec::new();
        for (index, value) in given.into_iter().enumerate() {
            let default = self.parameters.get(index).and_then(|parameter| parameter.default.as_deref());
            values.push(value.or(default).ok_or_else(|| wrong(format!("{} is missing", self.label(index))))?);
        }
        Ok(values)
    }

    /// `p1`, `p2` and so on are accepted besides the parameters' names.
    fn index_of(&self, name: &str) -> Option<usize> {
        let named = self.parameters.iter().position(|parameter| parameter.name == name);
        named.or_else(|| (0..self.types.len()).find(|index| name == format!("p{}", index + 1)))
    }

    /// How a message names the parameter at `index`.
    pub fn label(&self, index: usize) -> String {
        match self.parameters.get(index) {
            Some(parameter) => format!("parameter `{}`", parameter.name),
            None => format!("parameter {}", index + 1),
        }
    }

    fn signature(&self, index: usize) -> String {
        match self.parameters.get(index) {
            Some(parameter) => format!("{} {}", parameter.name, self.types[index]),
            None => self.types[index].clone(),
        }
    }
}
