//! A TOML table made from flags. It leaves out what was not given.

use std::path::PathBuf;

use anyhow::{Context, Result};
use toml_edit::{Array, Table, Value};

use crate::cli::values::split_lists;

#[derive(Default)]
pub struct Draft {
    pub table: Table,
}

impl Draft {
    pub fn set(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.table[key] = toml_edit::value(value);
        }
    }

    pub fn items(&mut self, key: &str, items: Vec<String>) {
        if !items.is_empty() {
            self.set(key, Some(Array::from_iter(items)));
        }
    }

    /// From a flag that may be repeated, each time with commas between its items.
    pub fn list(&mut self, key: &str, lists: &[String]) {
        self.items(key, split_lists(lists));
    }

    /// Absolute, since the config's paths do not start from this directory.
    pub fn file(&mut self, key: &str, path: Option<PathBuf>) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        let path = if path.starts_with("~") { path } else { std::path::absolute(path)? };
        self.set(key, Some(path.to_str().context("the path is not UTF-8")?));
        Ok(())
    }
}
