//! Editing `config.toml` so that its comments and order stay.

use std::fs::File;

use anyhow::{Context, Result};
use state::home::Home;
use toml_edit::{Array, ArrayOfTables, Document, DocumentMut, Item, Table, TableLike, Value};
use vault::Catalog;

use super::arrays;
use super::spans::{remove_item_lines, remove_tables};
use super::text_file::TextFile;

pub const EMPTY_CONFIG: &str = include_str!("template.toml");

/// Writes the commented, empty config if there is none. Returns whether it did.
pub fn create_config(home: &Home) -> Result<bool> {
    state::files::create(&home.config_file(), EMPTY_CONFIG.as_bytes())
}

/// An edit in progress. Other commands that edit the config wait for it.
/// Its methods name an entry by its list, such as `preset`, and its `name`.
pub struct ConfigEdit {
    home: Home,
    /// `None` for an edit of a text that is never saved.
    file: Option<TextFile>,
    text: String,
    /// The config before the edit.
    pub before: Catalog,
    lock: Option<File>,
}

impl ConfigEdit {
    pub fn begin(home: &Home) -> Result<Self> {
        let lock = Some(lock_config(home)?);
        create_config(home)?;
        let file = TextFile::read(&home.config_file())?;
        let before = Catalog::parse(home, file.text())?;
        Ok(Self { home: home.clone(), text: file.text_with_unix_line_ends(), file: Some(file), before, lock })
    }

    pub fn of_text(home: &Home, text: String) -> Result<Self> {
        Ok(Self { home: home.clone(), before: Catalog::parse(home, &text)?, text, file: None, lock: None })
    }

    /// For the time that a prompt is open. Saving then fails if one of them has changed the file.
    pub fn let_others_edit(&mut self) {
        self.lock = None;
    }

    /// The config as it would be after the edit.
    pub fn after(&self) -> Result<Catalog> {
        Catalog::parse(&self.home, &self.text)
    }

    pub fn save(self) -> Result<()> {
        self.save_and_hold().map(drop)
    }

    /// For an edit that is put on record next. Until the lock is dropped no other edit begins, and no vault starts.
    pub fn save_and_hold(self) -> Result<File> {
        self.after()?;
        let file = self.file.context("this edit has no file")?;
        let lock = self.lock.map_or_else(|| lock_config(&self.home), Ok)?;
        if self.text != file.text_with_unix_line_ends() {
            file.replace(&self.text)?;
        }
        Ok(lock)
    }

    pub fn has(&self, list: &str, name: &str) -> bool {
        self.text.parse().is_ok_and(|mut document| entry(&mut document, list, name).is_ok())
    }

    pub fn append(&mut self, list: &str, table: Table) -> Result<()> {
        let mut document: DocumentMut = self.text.parse()?;
        if let Some(inline) = document.get_mut(list).and_then(Item::as_array_mut) {
            inline.push(table.into_inline_table());
            self.text = document.to_string();
            return Ok(());
        }
        // As text, since the document would put a first table above the comments at the file's top.
        let blank_line = if self.text.is_empty() {
            ""
        } else if self.text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        self.text = format!("{}{blank_line}{}", self.text, Self::render(list, table));
        Ok(())
    }

    pub fn render(list: &str, table: Table) -> String {
        let mut document = DocumentMut::new();
        document.insert(list, Item::ArrayOfTables(ArrayOfTables::from_iter([table])));
        document.to_string()
    }

    pub fn change(
        &mut self,
        list: &str,
        name: &str,
        change: impl FnOnce(&mut dyn TableLike) -> Result<()>,
    ) -> Result<()> {
        let mut document: DocumentMut = self.text.parse()?;
        change(entry(&mut document, list, name)?)?;
        self.text = document.to_string();
        Ok(())
    }

    pub fn set(&mut self, list: &str, name: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        self.change(list, name, |table| {
            set_keeping_comment(table, key, value.into());
            Ok(())
        })
    }

    /// Sets a key in a named table of one of the entry's own lists.
    pub fn set_in_member(
        &mut self,
        list: &str,
        name: &str,
        (inner, member): (&str, &str),
        key: &str,
        value: impl Into<Value>,
    ) -> Result<()> {
        self.change(list, name, |table| {
            let found = find_named(table.get_mut(inner), member)
                .with_context(|| format!("{list} `{name}` has no `{member}` among its {inner}"))?;
            set_keeping_comment(found, key, value.into());
            Ok(())
        })
    }

    pub fn unset(&mut self, list: &str, name: &str, key: &str) -> Result<()> {
        self.unset_path(list, name, &[key]).map(drop)
    }

    /// Removes a key of the entry or of a table inside it, however that is written. Returns whether it was there.
    pub fn unset_path(&mut self, list: &str, name: &str, path: &[&str]) -> Result<bool> {
        let Some((key, parents)) = path.split_last() else { return Ok(false) };
        let document = Document::parse(self.text.clone())?;
        let mut parent = tables(&document, list, name).next();
        for key in parents {
            parent = parent.and_then(|table| table.get(key)?.as_table());
        }
        if let Some(item) = parent.and_then(|table| table.get(key)) {
            remove_item_lines(&mut self.text, parent.and_then(|table| table.key(key)), item);
            return Ok(true);
        }
        // It is inside an inline table, if anywhere.
        let mut was_there = false;
        self.change(list, name, |entry| {
            let table = parents.iter().try_fold(entry, |table, key| table.get_mut(key)?.as_table_like_mut());
            was_there = table.and_then(|table| table.remove(key)).is_some();
            Ok(())
        })?;
        Ok(was_there)
    }

    /// Removes one item of one of the entry's own lists, and leaves the comments around it.
    pub fn remove_item(&mut self, list: &str, name: &str, key: &str, index: usize) -> Result<()> {
        let document = Document::parse(self.text.clone())?;
        let items = tables(&document, list, name).next().and_then(|table| table.get(key));
        if let Some(table) = items.and_then(Item::as_array_of_tables).and_then(|tables| tables.get(index)) {
            remove_tables(&mut self.text, [table]);
            return Ok(());
        }
        self.change(list, name, |table| {
            if let Some(array) = table.get_mut(key).and_then(Item::as_array_mut) {
                arrays::remove(array, index);
            }
            Ok(())
        })
    }

    /// Adds an item to one of the entry's own lists, in the form that the list has.
    pub fn add_item(&mut self, list: &str, name: &str, key: &str, item: Value) -> Result<()> {
        self.add_item_inside(list, name, (&[], key), item)
    }

    /// As `add_item`, for a list in a table of the entry's.
    pub fn add_item_inside(
        &mut self,
        list: &str,
        name: &str,
        (tables, key): (&[&str], &str),
        item: Value,
    ) -> Result<()> {
        self.change(list, name, |entry| {
            match table_at(entry, tables)?.entry(key).or_insert(Item::Value(Array::new().into())) {
                Item::Value(Value::Array(array)) => arrays::push(array, item),
                Item::ArrayOfTables(tables) if let Value::InlineTable(inline) = item => {
                    tables.push(inline.into_table())
                }
                _ => anyhow::bail!("`{key}` of {list} `{name}` is not a list. Mend it in config.toml"),
            }
            Ok(())
        })
    }

    /// Whether one of the entry's keys is written under headers of its own, or as dotted keys.
    pub fn has_tables(&self, list: &str, name: &str, key: &str) -> bool {
        let Ok(document) = Document::parse(self.text.clone()) else { return false };
        tables(&document, list, name).any(|table| table.get(key).is_some_and(|item| !item.is_value()))
    }

    /// Removes every entry of this name. Comments above it stay: they may speak of more than it.
    pub fn remove(&mut self, list: &str, name: &str) -> Result<()> {
        let mut document: DocumentMut = self.text.parse()?;
        entry(&mut document, list, name)?;
        if let Some(inline) = document.get_mut(list).and_then(Item::as_array_mut) {
            inline.retain(|value| !value.as_inline_table().is_some_and(|table| is_named(table, name)));
            self.text = document.to_string();
            return Ok(());
        }
        let document = Document::parse(self.text.clone())?;
        remove_tables(&mut self.text, tables(&document, list, name));
        Ok(())
    }
}

fn lock_config(home: &Home) -> Result<File> {
    home.lock_within("config", std::time::Duration::from_secs(10))
}

pub fn set_keeping_comment(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => {
            table.insert(key, value.into());
        }
    }
}

/// The tables of a list, however it is written.
fn members(list: &mut Item) -> Vec<&mut dyn TableLike> {
    match list {
        Item::ArrayOfTables(tables) => tables.iter_mut().map(|table| table as &mut dyn TableLike).collect(),
        Item::Value(Value::Array(values)) => {
            values.iter_mut().filter_map(Value::as_inline_table_mut).map(|table| table as _).collect()
        }
        _ => Vec::new(),
    }
}

fn is_named(table: &dyn TableLike, name: &str) -> bool {
    table.get("name").and_then(Item::as_str) == Some(name)
}

fn find_named<'a>(list: Option<&'a mut Item>, name: &str) -> Option<&'a mut dyn TableLike> {
    members(list?).into_iter().find(|table| is_named(*table, name))
}

fn entry<'a>(document: &'a mut DocumentMut, list: &str, name: &str) -> Result<&'a mut dyn TableLike> {
    let found = find_named(document.get_mut(list), name);
    found.with_context(|| format!("there is no {list} `{name}`. `mcp-warden {list} list` shows them"))
}

/// The entries of this name that are written under a `[[list]]` header.
fn tables<'a>(document: &'a Document<String>, list: &str, name: &'a str) -> impl Iterator<Item = &'a Table> + use<'a> {
    let all = document.get(list).and_then(Item::as_array_of_tables);
    all.into_iter().flatten().filter(move |table| is_named(*table, name))
}

/// Makes the tables on the way that are missing.
pub fn table_at<'a>(mut table: &'a mut dyn TableLike, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    for key in path {
        let inner = table.entry(key).or_insert(Item::Value(toml_edit::InlineTable::new().into()));
        table =
            inner.as_table_like_mut().with_context(|| format!("`{}` is not a table", protocol::text::visible(key)))?;
    }
    Ok(table)
}
