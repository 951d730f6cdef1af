//! Writing a preset's keys: one that `preset set` names, or all of them as a new table.

use anyhow::{Context, Result};
use policy::Preset;
use toml_edit::{DocumentMut, Item, Table, Value};

use super::entry::{EntryEdit, valid_rules};

/// These keys come first in a new table, and the others follow by name.
const LEADING_KEYS: [&str; 5] = ["name", "type", "description", "base_url", "host"];

impl EntryEdit<'_> {
    /// Sets the key at `path` to `text`, read as a TOML value if the preset is valid with that, and otherwise as text.
    pub fn set_path(&mut self, path: &[&str], text: &str) -> Result<()> {
        let (key, parents) = path.split_last().context("the key is empty")?;
        if parents.is_empty() && self.has_tables(key) {
            self.unset(key)?;
        }
        let Some(value) = text.parse::<Value>().ok().filter(|value| !value.is_datetime()) else {
            return self.set_inside(parents, key, text);
        };
        let is_number_or_boolean = !value.is_array() && !value.is_inline_table() && !value.is_str();
        self.set_inside(parents, key, value)?;
        if is_number_or_boolean && let Err(problem) = valid_rules(&self.config.after()?, self.entry) {
            self.set_inside(parents, key, text)?;
            valid_rules(&self.config.after()?, self.entry).map_err(|_| problem)?;
        }
        Ok(())
    }

    /// Removes the key at `path`. Returns whether it was there.
    pub fn unset_path(&mut self, path: &[&str]) -> Result<bool> {
        let (key, parents) = path.split_last().context("the key is empty")?;
        self.unset_inside(parents, key)
    }
}

/// A table with the preset's values. It has none of the preset's comments, since a comment may hold anything.
pub fn preset_table(preset: &Preset) -> Result<Table> {
    let document: DocumentMut = config::preset_to_toml(preset).parse()?;
    let written = document["preset"][0].as_table().context("a preset is a table")?;
    let mut keys: Vec<&str> = written.iter().map(|(key, _)| key).collect();
    keys.sort_by_key(|key| LEADING_KEYS.iter().position(|leading| leading == key).unwrap_or(LEADING_KEYS.len()));
    let mut table = Table::new();
    for key in keys {
        let mut value = written[key].clone().into_value().ok().context("a key has a value")?;
        value.decor_mut().clear();
        if let Some(items) = value.as_array_mut().filter(|items| items.len() > 1) {
            for item in items.iter_mut() {
                item.decor_mut().set_prefix("\n  ");
                item.decor_mut().set_suffix("");
            }
            items.set_trailing_comma(true);
            items.set_trailing("\n");
        }
        table.insert(key, Item::Value(value));
    }
    Ok(table)
}
