//! Editing `config.toml` so that its comments and order stay.

use std::fs::File;

use anyhow::{Context, Result};
use policy::EntryId;
use state::home::Home;
use toml_edit::{ArrayOfTables, Document, DocumentMut, Item, Table};
use vault::Catalog;

use super::spans::remove_tables;
use super::tables::{find_entry, is_named, tables_under_headers};
use super::text_file::TextFile;

pub const EMPTY_CONFIG: &str = include_str!("template.toml");

/// Writes the commented, empty config if there is none. Returns whether it did.
pub fn create_config(home: &Home) -> Result<bool> {
    state::files::create(&home.config_file(), EMPTY_CONFIG.as_bytes())
}

/// An edit in progress. Other commands that edit the config wait for it.
pub struct ConfigEdit {
    home: Home,
    /// `None` for an edit of a text that is never saved.
    file: Option<TextFile>,
    pub(super) text: String,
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

    /// An edit that only shows what `text` would become.
    pub(crate) fn of_text(home: &Home, text: String) -> Result<Self> {
        Ok(Self { home: home.clone(), before: Catalog::parse(home, &text)?, text, file: None, lock: None })
    }

    /// Lets other commands edit while a prompt is open. Saving then fails if the file has changed.
    pub(crate) fn release_lock(&mut self) {
        self.lock = None;
    }

    /// The config as it would be after the edit.
    pub fn after(&self) -> Result<Catalog> {
        Catalog::parse(&self.home, &self.text)
    }

    pub fn save(self) -> Result<()> {
        self.save_and_keep_lock().map(drop)
    }

    /// For an edit whose control record is written next. Until the lock is dropped no other edit begins, and no vault starts.
    pub(crate) fn save_and_keep_lock(self) -> Result<File> {
        self.after()?;
        let file = self.file.context("this edit has no file")?;
        let lock = self.lock.map_or_else(|| lock_config(&self.home), Ok)?;
        if self.text != file.text_with_unix_line_ends() {
            file.replace(&self.text)?;
        }
        Ok(lock)
    }

    /// Whether the file has a table for the entry, be it valid or not.
    pub fn has(&self, entry: &EntryId) -> bool {
        self.text.parse().is_ok_and(|mut document| find_entry(&mut document, entry).is_ok())
    }

    /// Adds the entry's table at the end of its list, and removes any table that the entry had.
    pub fn put(&mut self, entry: &EntryId, table: Table) -> Result<()> {
        if self.has(entry) {
            self.remove(entry)?;
        }
        let mut document: DocumentMut = self.text.parse()?;
        if let Some(inline) = document.get_mut(entry.noun()).and_then(Item::as_array_mut) {
            inline.push(table.into_inline_table());
            self.text = document.to_string();
            return Ok(());
        }
        // The table is appended as text, since the document would put a first table above the comments at the file's top.
        let blank_line = if self.text.is_empty() {
            ""
        } else if self.text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        self.text = format!("{}{blank_line}{}", self.text, Self::render(entry, table));
        Ok(())
    }

    /// A config that has only this entry.
    pub fn render(entry: &EntryId, table: Table) -> String {
        let mut document = DocumentMut::new();
        document.insert(entry.noun(), Item::ArrayOfTables(ArrayOfTables::from_iter([table])));
        document.to_string()
    }

    /// Removes every table of the entry's name. Comments above a table stay, since they may be about more than it.
    pub(crate) fn remove(&mut self, entry: &EntryId) -> Result<()> {
        let mut document: DocumentMut = self.text.parse()?;
        find_entry(&mut document, entry)?;
        if let Some(inline) = document.get_mut(entry.noun()).and_then(Item::as_array_mut) {
            inline.retain(|value| !value.as_inline_table().is_some_and(|table| is_named(table, entry.name())));
            self.text = document.to_string();
            return Ok(());
        }
        let document = Document::parse(self.text.clone())?;
        remove_tables(&mut self.text, tables_under_headers(&document, entry));
        Ok(())
    }
}

fn lock_config(home: &Home) -> Result<File> {
    home.lock_within("config", std::time::Duration::from_secs(10))
}
