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

/// In MariaDB a single statement can switch to an inactive role and use it. In MySQL it cannot.
const INACTIVE_ROLES: &str = "SELECT role_name FROM information_schema.applicable_roles
    WHERE role_name NOT IN (SELECT role_name FROM information_schema.enabled_roles WHERE role_name IS NOT NULL)";

/// Runs for each call, since a grant can change while a connection is kept.
pub async fn check(server: &mut Server, database: &str) -> Result<()> {
    let Some(privilege) = unbound_privilege(server).await.context("db_sql cannot see the login's privileges")? else {
        return Ok(());
    };
    let database = quoted_name(database);
    let statements =
        format!("CREATE USER 'agent'@'%' IDENTIFIED BY '…'; GRANT SELECT, SHOW VIEW ON {database}.* TO 'agent'@'%';");
    bail!(unfit_login(&privilege, &statements))
}

async fn unbound_privilege(server: &mut Server) -> Result<Option<String>> {
    // The list includes the grants of the login's active roles.
    let mut grants = server.run("SHOW GRANTS").await?.concat();
    let inactive_roles = if server.is_mariadb { server.run(INACTIVE_ROLES).await?.concat() } else { Vec::new() };
    for role in inactive_roles {
        match server.run(&format!("SHOW GRANTS FOR {}", quoted_name(&role))).await {
            Ok(of_the_role) => grants.extend(of_the_role.concat()),
            Err(_) => return Ok(Some(format!("can take the role {role}, whose privileges it may not look at"))),
        }
    }
    let privilege = grants.iter().flat_map(|grant| global_privileges(grant)).find(|name| !BOUND.contains(name));
    Ok(privilege.map(|privilege| format!("has {privilege} on *.*")))
}

/// Only the privileges' names are ever shown: the rest of a grant's line may hold the password's hash.
fn global_privileges(grant: &str) -> impl Iterator<Item = &str> {
    let list = grant.strip_prefix("GRANT ").and_then(|rest| rest.split_once(" ON *.* TO "));
    list.into_iter().flat_map(|(list, _)| list.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_privileges_of_a_global_grant_are_read() {
        for (grant, expected) in [
            ("GRANT SELECT, FILE ON *.* TO `a`@`%` IDENTIFIED BY PASSWORD '*AB,CD'", &["SELECT", "FILE"][..]),
            ("GRANT SHOW_ROUTINE,SYSTEM_USER ON *.* TO `a`@`%`", &["SHOW_ROUTINE", "SYSTEM_USER"]),
            ("GRANT ALL PRIVILEGES ON `shop`.* TO `a`@`%`", &[]),
            ("GRANT `reader` TO `a`@`%`", &[]),
        ] {
            assert_eq!(global_privileges(grant).collect::<Vec<_>>(), expected);
        }
    }
}
