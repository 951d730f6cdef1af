//! Editing the keys of one entry of config.toml, so that its comments and layout stay.

use anyhow::{Context, Result, bail};
use policy::EntryId;
use toml_edit::{Array, Document, DocumentMut, Item, TableLike, Value};
use vault::{Catalog, LoadedPreset};

use super::arrays;
use super::config::ConfigEdit;
use super::spans::{remove_item_lines, remove_tables};
use super::tables::{find_entry, find_named, set_keeping_comment, table_at, tables_under_headers};

pub struct EntryEdit<'a> {
    pub(super) config: &'a mut ConfigEdit,
    pub(super) entry: &'a EntryId,
}

impl<'a> EntryEdit<'a> {
    pub fn new(config: &'a mut ConfigEdit, entry: &'a EntryId) -> Self {
        Self { config, entry }
    }

    /// The entry's rules before the edit. `None` if it was missing or not valid.
    pub(crate) fn before(&self) -> Option<&LoadedPreset> {
        self.config.before.rules_of(self.entry).map(AsRef::as_ref)
    }

    pub(crate) fn exists(&self) -> bool {
        self.config.has(self.entry)
    }

    pub(crate) fn remove(&mut self) -> Result<()> {
        self.config.remove(self.entry)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        self.set_inside(&[], key, value)
    }

    /// Sets a key in the entry's table at the path `parents`.
    pub(super) fn set_inside(&mut self, parents: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        self.with_table(|table| {
            set_keeping_comment(table_at(table, parents)?, key, value.into());
            Ok(())
        })
    }

    /// Sets a key of the table named `member` in the entry's `list`, such as one of its `commands`.
    pub fn set_in_member(&mut self, list: &str, member: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        let subject = self.entry.in_words();
        self.with_table(|table| {
            let found = find_named(table.get_mut(list), member)
                .with_context(|| format!("{subject} has no `{member}` among its {list}"))?;
            set_keeping_comment(found, key, value.into());
            Ok(())
        })
    }

    pub fn unset(&mut self, key: &str) -> Result<()> {
        self.unset_inside(&[], key).map(drop)
    }

    /// Removes a key from the entry's table at the path `parents`. Returns whether the key was there.
    pub(super) fn unset_inside(&mut self, parents: &[&str], key: &str) -> Result<bool> {
        let document = Document::parse(self.config.text.clone())?;
        let mut parent = tables_under_headers(&document, self.entry).next();
        for key in parents {
            parent = parent.and_then(|table| table.get(key)?.as_table());
        }
        if let Some(item) = parent.and_then(|table| table.get(key)) {
            remove_item_lines(&mut self.config.text, parent.and_then(|table| table.key(key)), item);
            return Ok(true);
        }
        // The key is inside an inline table, if it is anywhere.
        self.with_table(|entry| {
            let table = parents.iter().try_fold(entry, |table, key| table.get_mut(key)?.as_table_like_mut());
            Ok(table.and_then(|table| table.remove(key)).is_some())
        })
    }

    /// Adds an item to one of the entry's lists, in the form that the list has.
    pub fn add_item(&mut self, list: &str, item: Value) -> Result<()> {
        self.add_item_inside(&[], list, item)
    }

    /// Adds an item to a list in the entry's table at the path `parents`.
    pub(super) fn add_item_inside(&mut self, parents: &[&str], list: &str, item: Value) -> Result<()> {
        let subject = self.entry.in_words();
        self.with_table(|entry| {
            match table_at(entry, parents)?.entry(list).or_insert(Item::Value(Array::new().into())) {
                Item::Value(Value::Array(array)) => arrays::push(array, item),
                Item::ArrayOfTables(tables) if let Value::InlineTable(inline) = item => {
                    tables.push(inline.into_table())
                }
                _ => bail!("`{list}` of {subject} is not a list. Mend it in config.toml"),
            }
            Ok(())
        })
    }

    /// Removes one item of one of the entry's lists, and leaves the comments around it.
    pub(super) fn remove_item(&mut self, list: &str, index: usize) -> Result<()> {
        let document = Document::parse(self.config.text.clone())?;
        let items = tables_under_headers(&document, self.entry).next().and_then(|table| table.get(list));
        if let Some(table) = items.and_then(Item::as_array_of_tables).and_then(|tables| tables.get(index)) {
            remove_tables(&mut self.config.text, [table]);
            return Ok(());
        }
        self.with_table(|table| {
            if let Some(array) = table.get_mut(list).and_then(Item::as_array_mut) {
                arrays::remove(array, index);
            }
            Ok(())
        })
    }

    /// Whether the key is written under headers of its own, or as dotted keys.
    pub(super) fn has_tables(&self, key: &str) -> bool {
        let Ok(document) = Document::parse(self.config.text.clone()) else { return false };
        tables_under_headers(&document, self.entry).any(|table| table.get(key).is_some_and(|item| !item.is_value()))
    }

    pub(super) fn with_table<T>(&mut self, change: impl FnOnce(&mut dyn TableLike) -> Result<T>) -> Result<T> {
        let mut document: DocumentMut = self.config.text.parse()?;
        let result = change(find_entry(&mut document, self.entry)?)?;
        self.config.text = document.to_string();
        Ok(result)
    }
}

/// The rules of a preset or a server in an edited config. The error says why the edit cannot be saved.
pub fn valid_rules<'a>(edited: &'a Catalog, entry: &EntryId) -> Result<&'a LoadedPreset> {
    if let EntryId::Preset(name) = entry
        && let Some(disabled) = edited.disabled.iter().find(|disabled| disabled.name == *name)
    {
        bail!("nothing was changed, as preset `{name}` would not be valid: {}", disabled.problem);
    }
    Ok(edited.find_rules(entry)?.as_ref())
}
