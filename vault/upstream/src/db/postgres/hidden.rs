//! Which columns of a result come from one of the preset's `hidden_fields`, whatever the statement calls them.

use std::collections::HashSet;

use anyhow::Result;
use protocol::json::Json;
use redact::HiddenFields;

use super::values::{self, oid};
use super::wire::{Column, Wire};

/// Each column that has a hidden name, by its table and number. Then, with the number 0, each type that holds such a
/// column at any depth: a table's row, and an array, a domain or another row with that in it.
const SOURCES: &str = "WITH RECURSIVE named AS (
        SELECT attrelid, attnum FROM pg_catalog.pg_attribute WHERE pg_catalog.lower(attname) = ANY($1::pg_catalog.text[])
    ), parts (part, whole) AS (
        SELECT coalesce(nullif(typbasetype, 0), typelem), oid FROM pg_catalog.pg_type WHERE typbasetype <> 0 OR typelem <> 0
        UNION ALL
        SELECT a.atttypid, t.oid FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.typrelid = a.attrelid
        WHERE a.atttypid >= 16384
    ), holders (type) AS (
        SELECT t.oid FROM named JOIN pg_catalog.pg_type t ON t.typrelid = named.attrelid
        UNION SELECT whole FROM holders JOIN parts ON part = type
    )
    SELECT attrelid, attnum FROM named UNION ALL SELECT type, 0::pg_catalog.int2 FROM holders";

#[derive(Default)]
pub struct HiddenSources {
    columns: HashSet<(u32, i16)>,
    types: HashSet<u32>,
}

impl HiddenSources {
    /// The catalog is read anew for each statement, since any statement may have made or renamed a column.
    pub async fn find(wire: &mut Wire, hidden: HiddenFields<'_>) -> Result<Self> {
        let mut sources = Self::default();
        if hidden.is_empty() {
            return Ok(sources);
        }
        // A row with no type of its own does not say what is in it.
        sources.types.extend([oid::RECORD, oid::RECORD_ARRAY]);
        let names: Vec<String> = hidden.0.iter().map(|name| name.to_lowercase()).collect();
        let names = values::input(&Json::of(&names), "text[]").map_err(anyhow::Error::msg)?.unwrap_or_default();
        for row in wire.fetch(SOURCES, &[&names]).await? {
            let [id, number] = row.as_slice() else { anyhow::bail!("the server's catalog is not PostgreSQL's") };
            match number.parse()? {
                0 => sources.types.insert(id.parse()?),
                number => sources.columns.insert((id.parse()?, number)),
            };
        }
        Ok(sources)
    }

    pub fn hides(&self, column: &Column) -> bool {
        self.columns.contains(&column.origin) || self.types.contains(&column.oid)
    }
}
