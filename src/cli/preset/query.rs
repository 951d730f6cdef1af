//! `preset add-query` and `preset remove-query`.

use admin::Saving;
use anyhow::Result;
use policy::{EntryId, ValueClass};
use regex::Regex;
use toml_edit::{Array, InlineTable, Value};

use super::draft::Draft;
use crate::context::Context;

/// Add a named query to a database preset
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset add-query shop order --readonly --param-types int8 \\\n    \
    --template 'SELECT state FROM orders WHERE id = $1'")]
pub struct AddQuery {
    /// The preset
    preset: String,
    /// The name that agents will use
    query: String,
    /// The statement, or for a write several, with $1 (PostgreSQL, Redis) or ? (MySQL) for each parameter
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    template: String,
    /// Each parameter's type, such as int8,text
    #[arg(long, value_name = "LIST")]
    param_types: Vec<String>,
    /// A named parameter, such as limit:int=20:"How many rows". Repeat it for each, in their order
    #[arg(long, value_name = "NAME[:TYPE[=DEFAULT][:DESCRIPTION]]", conflicts_with = "param_types")]
    param: Vec<String>,
    /// Have the database refuse any write
    #[arg(long)]
    readonly: bool,
    /// What it is for, as agents will read it
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

impl AddQuery {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut query = Draft::default();
        query.set("name", Some(&self.query));
        query.set("description", self.description);
        query.set("template", Some(self.template));
        query.list("param_types", &self.param_types);
        query.set(
            "params",
            (!self.param.is_empty()).then(|| Array::from_iter(self.param.iter().map(|it| parameter(it)))),
        );
        query.set("readonly", self.readonly.then_some(true));
        let (entry, done) = (EntryId::Preset(self.preset), format!("Added query `{}`.", self.query));
        context.editor().change(&entry, &done, Saving::AtOnce, &|edit| edit.add_query(query.table.clone()))
    }
}

/// A default with a colon in it, such as a time, stands in double quotes.
fn parameter(spelled: &str) -> InlineTable {
    let form = Regex::new(r#"(?s)^([^:]*):?([^:=]*)(?:=("[^"]*"|[^:]*))?:?(.+)?$"#).expect("a valid pattern");
    let parts = form.captures(spelled).expect("every part may be empty");
    let [name, kind, default, description] = [1, 2, 3, 4].map(|index| parts.get(index).map(|part| part.as_str()));
    let kind = kind.unwrap_or_default();
    let is_text = ValueClass::of(&kind.to_ascii_lowercase()) == ValueClass::Text;
    let as_value = |text: &str| match text.parse::<Value>() {
        Ok(value) if value.is_str() || (!is_text && !value.is_datetime()) => value,
        _ => text.into(),
    };
    let mut parameter = Draft::default();
    parameter.set("name", name);
    parameter.set("type", Some(kind).filter(|kind| !kind.is_empty()));
    parameter.set("default", default.map(as_value));
    parameter.set("description", description);
    parameter.table.into_inline_table()
}

/// Remove a named query from a database preset. Running sessions follow at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset remove-query shop order")]
pub struct RemoveQuery {
    /// The preset
    preset: String,
    /// The query's name
    query: String,
}

impl RemoveQuery {
    pub fn run(self, context: &Context) -> Result<()> {
        let (entry, done) = (EntryId::Preset(self.preset), format!("Removed query `{}`.", self.query));
        context.editor().change(&entry, &done, Saving::AsNarrowing, &|edit| edit.remove_query(&self.query))
    }
}
