//! Logins that a read-only transaction does not bind. Free SQL is refused with one.

use anyhow::{Context, Result, bail};

use super::server::{Server, quoted_name};
use crate::db::errors::unfit_login;

/// The privileges on `*.*` that only look, or whose use a read-only transaction refuses. Any other is unfit.
const BOUND: [&str; 26] = [
    "USAGE",
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "DELETE HISTORY",
    "CREATE",
    "DROP",
    "ALTER",
    "INDEX",
    "REFERENCES",
    "EXECUTE",
    "EVENT",
    "TRIGGER",
    "CREATE VIEW",
    "SHOW VIEW",
    "CREATE ROUTINE",
    "ALTER ROUTINE",
    "CREATE TEMPORARY TABLES",
    "LOCK TABLES",
    "SHOW DATABASES",
    "SHOW_ROUTINE",
    "PROCESS",
    "REPLICATION CLIENT",
    "BINLOG MONITOR",
    "SLAVE MONITOR",
];

/// For each call, since a grant can change while a connection is kept. It lists the active roles' too, and one
/// statement cannot both switch to another role and use it.
pub async fn check(server: &mut Server, database: &str) -> Result<()> {
    let grants = server.run("SHOW GRANTS").await.context("db_sql cannot see the login's privileges")?.concat();
    let Some(privilege) = grants.iter().flat_map(|grant| global_privileges(grant)).find(|it| !BOUND.contains(it))
    else {
        return Ok(());
    };
    let database = quoted_name(database);
    let statements =
        format!("CREATE USER 'agent'@'%' IDENTIFIED BY '…'; GRANT SELECT, SHOW VIEW ON {database}.* TO 'agent'@'%';");
    bail!(unfit_login(&format!("has {privilege} on *.*"), &statements))
}

/// Only these are ever repeated: the rest of the line may hold the password's hash.
fn global_privileges(grant: &str) -> impl Iterator<Item = &str> {
    let list = grant.strip_prefix("GRANT ").and_then(|rest| rest.split_once(" ON *.* TO "));
    list.into_iter().flat_map(|(list, _)| list.split(',')).map(str::trim)
}
