//! `db_schema`: one table in full, or an overview that gets coarser as the tables get more.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use policy::matches_wildcards;
use protocol::json::Json;
use protocol::text::{clip, some_of, visible};

use super::engines::Connection;
use super::rows::Rows;

/// An overview is meant to be read before the work, so it takes well under a result's limit.
const OVERVIEW_BYTES: usize = 24 << 10;
const MOST_WITH_COLUMNS: usize = 80;
const MOST_GROUPS: usize = 120;
/// How many tables of one name, in several schemas, are described in full.
const MOST_IN_FULL: usize = 3;

struct Table {
    id: String,
    /// The table's name, with its schema.
    name: String,
    kind: String,
    estimated_rows: Option<u64>,
    comment: String,
}

pub(super) async fn describe(connection: &mut Connection, wanted: &str, rows: &mut Rows<'_>) -> Result<()> {
    let listed = connection.fetch(connection.catalog()?.tables, &[]).await?;
    let all: Vec<Table> = listed.into_iter().filter_map(Table::of).collect();
    let found = find(&all, wanted)?;
    let is_overview = wanted.is_empty() || wanted.contains('*') || found.len() > MOST_IN_FULL;
    let mut described = Vec::new();
    if found.len() <= MOST_WITH_COLUMNS {
        for table in &found {
            let description =
                if is_overview { table.in_brief(connection).await? } else { table.in_full(connection).await? };
            described.push(description);
        }
    }
    let is_too_long = is_overview && described.iter().map(|row| row.text().len()).sum::<usize>() > OVERVIEW_BYTES;
    if described.len() < found.len() || is_too_long {
        described = names_or_groups(&found);
        rows.notices.push(format!(
            "These are {} tables, so their columns are left out. Call again with a table's name, or a pattern with `*`.",
            found.len()
        ));
    }
    for row in described {
        rows.returned += 1;
        if !rows.is_full() {
            rows.push(row);
        }
    }
    rows.mark_completed();
    Ok(())
}

/// `wanted` may have or lack the schema and quotes. The exact spelling comes before any other letter case.
fn find<'a>(all: &'a [Table], wanted: &str) -> Result<Vec<&'a Table>> {
    let bare = wanted.replace(['"', '`'], "");
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<&'a Table> {
        let without_schema = |table: &'a Table| table.name.split_once('.').map_or("", |(_, name)| name);
        all.iter().filter(|table| matches(&table.name) || matches(without_schema(table))).collect()
    };
    let exact = matching(&|name| wanted.is_empty() || name == wanted || name == bare);
    if !exact.is_empty() || wanted.is_empty() {
        return Ok(exact);
    }
    let lower = bare.to_lowercase();
    let by_pattern = matching(&|name| matches_wildcards(&lower, &name.to_lowercase()));
    if by_pattern.is_empty() {
        let similar = matching(&|name| name.to_lowercase().contains(lower.trim_matches('*').trim_end_matches('s')));
        bail!(
            "the login sees no table `{}`. Similar names: {}. Leave `table` out for an overview",
            visible(&clip(wanted, 80)),
            some_of(similar.iter().map(|table| visible(&table.name)), 10)
        );
    }
    Ok(by_pattern)
}

fn names_or_groups(tables: &[&Table]) -> Vec<Json> {
    let names: Vec<&str> = tables.iter().map(|table| table.name.as_str()).collect();
    if names.iter().map(|name| name.len() + 3).sum::<usize>() <= OVERVIEW_BYTES {
        return vec![Json::object([("tables", Json::of(&names))])];
    }
    // Names are grouped by the longest prefix that leaves few enough groups.
    let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let groups = (0..longest).rev().map(|length| by_start(&names, length)).find(|groups| groups.len() <= MOST_GROUPS);
    let as_row = |(start, names): (String, Vec<&str>)| {
        let examples = Json::of(&names[..names.len().min(2)]);
        Json::object([
            ("pattern", Json::of(&format!("{start}*"))),
            ("count", Json::of(&names.len())),
            ("examples", examples),
        ])
    };
    groups.unwrap_or_default().into_iter().map(as_row).collect()
}

fn by_start<'a>(names: &[&'a str], length: usize) -> BTreeMap<String, Vec<&'a str>> {
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for name in names {
        groups.entry(name.chars().take(length).collect()).or_default().push(name);
    }
    groups
}

impl Table {
    fn of(row: Vec<String>) -> Option<Self> {
        let [id, name, kind, estimated_rows, comment] = row.try_into().ok()?;
        Some(Self { id, name, kind, estimated_rows: estimated_rows.parse().ok(), comment })
    }

    fn summary(&self) -> Vec<(&'static str, Json)> {
        let mut members = vec![("table", Json::of(&self.name)), ("kind", Json::of(&self.kind))];
        members.extend(self.estimated_rows.map(|count| ("estimated_rows", Json::of(&count))));
        members.extend((!self.comment.is_empty()).then(|| ("comment", Json::of(&self.comment))));
        members
    }

    async fn in_brief(&self, connection: &mut Connection) -> Result<Json> {
        let columns = connection.fetch(connection.catalog()?.columns, &[&self.id]).await?;
        let with_types: Vec<String> = columns.iter().map(|column| column[..column.len().min(2)].join(" ")).collect();
        Ok(Json::object(self.summary().into_iter().chain([("columns", Json::of(&with_types.join(", ")))])))
    }

    async fn in_full(&self, connection: &mut Connection) -> Result<Json> {
        let (catalog, mut members) = (connection.catalog()?, self.summary());
        for (part, sql, keys) in [
            ("columns", catalog.columns, &["name", "type", "details"][..]),
            ("keys", catalog.keys, &["name", "definition"]),
            ("indexes", catalog.indexes, &["name", "definition"]),
        ] {
            let as_object = |row: Vec<String>| {
                Json::object(
                    keys.iter().zip(row).filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key, Json::of(&text))),
                )
            };
            members.push((part, Json::array(connection.fetch(sql, &[&self.id]).await?.into_iter().map(as_object))));
        }
        Ok(Json::object(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_found_by_its_exact_name_before_any_other_spelling() {
        let table = |name: &str| Table::of(["1", name, "table", "", ""].map(str::to_owned).into()).unwrap();
        let all = ["shop.users", "shop.Users", "shop.orders", "old.orders"].map(table);
        let names = |wanted| find(&all, wanted).map(|found| found.iter().map(|table| &*table.name).collect::<Vec<_>>());
        for (wanted, expected) in [
            ("", &["shop.users", "shop.Users", "shop.orders", "old.orders"][..]),
            ("users", &["shop.users"]),
            (r#""shop"."Users""#, &["shop.Users"]),
            ("USERS", &["shop.users", "shop.Users"]),
            ("`orders`", &["shop.orders", "old.orders"]),
            ("old.*", &["old.orders"]),
        ] {
            assert_eq!(names(wanted).unwrap(), expected, "{wanted}");
        }
        assert!(names("order").unwrap_err().to_string().contains("shop.orders"));
    }
}
