//! `preset set`.

use admin::edit::{ConfigEdit, set_keeping_comment, table_at};
use anyhow::{Context as _, Result, ensure};
use policy::Approval;
use protocol::text::visible;
use state::lock::Narrowing;
use toml_edit::{Key, Value};

use super::change::{self, Saving};
use crate::cli::values;
use crate::context::Context;

/// Change one key of a preset. What allows more needs the owner's approval. Running sessions follow at once
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden preset set github unlisted prompt\n  \
    mcp-warden preset set github allowed_methods '[\"GET\", \"HEAD\"]'\n  mcp-warden preset set github rate_limit --unset")]
pub struct Set {
    /// The preset
    name: String,
    /// The key, as config.toml has it. A dot leads into a table, as in auth.secret
    key: String,
    /// A TOML value. Text needs no quotes
    #[arg(required_unless_present = "unset", allow_negative_numbers = true)]
    value: Option<String>,
    /// Remove the key
    #[arg(long, conflicts_with = "value")]
    unset: bool,
}

impl Set {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = Key::parse(&self.key).ok().context("write the key as in config.toml, such as auth.secret")?;
        let path: Vec<&str> = path.iter().map(Key::get).collect();
        ensure!(path != ["name"], "a preset cannot be renamed. Export it, and import it under the new name");
        let verb = if self.unset { "Removed" } else { "Set" };
        let done = format!("{verb} `{}` of preset `{}`.", visible(&self.key), self.name);
        let edit = |edit: &mut ConfigEdit| self.apply(edit, &path);
        if path == ["approval"] && self.value.as_deref().map(values::approval) == Some(Ok(Approval::Deny)) {
            return change::withdraw(context, &self.name, Narrowing::Deny, &done, &edit);
        }
        change::adjust(context, &self.name, &done, Saving::AfterYes, &edit)
    }

    fn apply(&self, edit: &mut ConfigEdit, path: &[&str]) -> Result<()> {
        let name = &self.name;
        let (key, parents) = path.split_last().context("the key is empty")?;
        let Some(text) = &self.value else {
            let was_there = edit.unset_path("preset", name, path)?;
            ensure!(was_there, "preset `{name}` has no key `{}`", visible(&self.key));
            return Ok(());
        };
        if edit.has_tables("preset", name, key) && parents.is_empty() {
            edit.unset_path("preset", name, path)?;
        }
        let set = |edit: &mut ConfigEdit, value: Value| {
            edit.change("preset", name, |preset| {
                table_at(preset, parents).map(|table| set_keeping_comment(table, key, value))
            })
        };
        let Some(value) = text.parse::<Value>().ok().filter(|value| !value.is_datetime()) else {
            return set(edit, text.into());
        };
        let is_scalar = !value.is_array() && !value.is_inline_table() && !value.is_str();
        set(edit, value)?;
        // A key that takes text may be given one that reads as a number.
        if is_scalar && let Err(problem) = change::valid(&edit.after()?, name) {
            set(edit, text.into())?;
            change::valid(&edit.after()?, name).map_err(|_| problem)?;
        }
        Ok(())
    }
}
