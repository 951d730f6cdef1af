//! `preset set`.

use admin::Saving;
use admin::edit::EntryEdit;
use anyhow::{Context as _, Result, ensure};
use policy::{Approval, EntryId};
use protocol::text::visible;
use toml_edit::Key;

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
        let edit = |edit: &mut EntryEdit<'_>| self.apply(edit, &path);
        if path == ["approval"] && self.value.as_deref().map(values::approval) == Some(Ok(Approval::Deny)) {
            return context.editor().deny_preset(&self.name, &done, &edit);
        }
        context.editor().change(&EntryId::preset(&self.name), &done, Saving::AfterYes, &edit)
    }

    fn apply(&self, edit: &mut EntryEdit<'_>, path: &[&str]) -> Result<()> {
        if let Some(text) = &self.value {
            return edit.set_path(path, text);
        }
        ensure!(edit.unset_path(path)?, "preset `{}` has no key `{}`", self.name, visible(&self.key));
        Ok(())
    }
}
