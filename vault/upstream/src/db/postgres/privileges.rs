//! Logins that a read-only transaction does not bind. Free SQL is refused with one.

use anyhow::{Result, bail};

use super::wire::Wire;
use crate::db::errors::unfit_login;

/// Of every role that the login can become, since one statement can switch to it.
const POWERS: &str = "WITH mine AS (SELECT * FROM pg_catalog.pg_roles WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER'))
    SELECT 1, 'is a superuser, or can become one' FROM mine WHERE rolsuper
    UNION SELECT 2, 'has REPLICATION' FROM mine WHERE rolreplication
    UNION SELECT 3, 'has the role ' || rolname FROM mine
        WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
    UNION SELECT 4, 'may call ' || proname FROM pg_catalog.pg_proc, mine
        WHERE proname IN ('pg_read_file', 'pg_read_binary_file', 'lo_import', 'lo_export', 'pg_file_write', 'dblink_connect_u')
        AND pg_catalog.has_function_privilege(mine.oid, pg_proc.oid, 'EXECUTE') AND prosecdef = (proname = 'dblink_connect_u')
        AND prolang IN (12, 13)
    UNION SELECT 5, 'may use dblink with the server ' || srvname FROM pg_catalog.pg_foreign_server, mine
        WHERE pg_catalog.has_server_privilege(mine.oid, pg_foreign_server.oid, 'USAGE')
        AND EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = 'dblink_exec' AND pg_catalog.has_function_privilege(mine.oid, oid, 'EXECUTE'))
    ORDER BY 1, 2 LIMIT 1";

/// For each call, since a grant can change while a connection is kept.
pub async fn check(wire: &mut Wire, database: &str) -> Result<()> {
    let Some(power) = wire.fetch(POWERS, &[]).await?.concat().pop() else { return Ok(()) };
    let database = format!("\"{}\"", database.replace('"', "\"\""));
    let statements = format!(
        "CREATE ROLE agent LOGIN PASSWORD '…'; GRANT CONNECT ON DATABASE {database} TO agent; \
         GRANT USAGE ON SCHEMA public TO agent; GRANT SELECT ON ALL TABLES IN SCHEMA public TO agent;"
    );
    bail!(unfit_login(&power, &statements))
}
