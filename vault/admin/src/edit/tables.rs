//! Finding and changing TOML tables, whether they are written under a header or inline.

use anyhow::{Context, Result};
use policy::EntryId;
use protocol::text::visible;
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, TableLike, Value};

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

/// The table at `path` below `table`. Missing tables on the way are created.
pub(super) fn table_at<'a>(mut table: &'a mut dyn TableLike, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    for key in path {
        let inner = table.entry(key).or_insert(Item::Value(InlineTable::new().into()));
        table = inner.as_table_like_mut().with_context(|| format!("`{}` is not a table", visible(key)))?;
    }
    Ok(table)
}

pub(super) fn is_named(table: &dyn TableLike, name: &str) -> bool {
    table.get("name").and_then(Item::as_str) == Some(name)
}

/// The first table in `list` whose `name` key is `name`.
pub(super) fn find_named<'a>(list: Option<&'a mut Item>, name: &str) -> Option<&'a mut dyn TableLike> {
    let tables: Vec<&mut dyn TableLike> = match list? {
        Item::ArrayOfTables(tables) => tables.iter_mut().map(|table| table as _).collect(),
        Item::Value(Value::Array(values)) => {
            values.iter_mut().filter_map(Value::as_inline_table_mut).map(|table| table as _).collect()
        }
        _ => Vec::new(),
    };
    tables.into_iter().find(|table| is_named(*table, name))
}

/// An entry's noun is also the key of its list in config.toml, as in `[[preset]]`.
pub(super) fn find_entry<'a>(document: &'a mut DocumentMut, entry: &EntryId) -> Result<&'a mut dyn TableLike> {
    let (list, name) = (entry.noun(), entry.name());
    find_named(document.get_mut(list), name)
        .with_context(|| format!("there is no {list} `{name}`. `mcp-warden {list} list` shows them"))
}

/// The entry's tables that are written under a header such as `[[preset]]`. There are several if a name is repeated.
pub(super) fn tables_under_headers<'a>(
    document: &'a Document<String>,
    entry: &'a EntryId,
) -> impl Iterator<Item = &'a Table> {
    let list = document.get(entry.noun()).and_then(Item::as_array_of_tables);
    list.into_iter().flatten().filter(move |table| is_named(*table, entry.name()))
}
