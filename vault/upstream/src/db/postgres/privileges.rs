//! Logins that a read-only transaction does not bind. Free SQL is refused with one.

use anyhow::{Result, bail};
use policy::BoundQuery;
use policy::statement::Statement;

use super::wire::Wire;
use crate::db::errors::unfit_login;

/// Looks at every role that the login can become, since a statement can switch roles. A function counts only if it is the
/// real one, in C or built in: a wrapper of the same name, which checks its argument, is its owner's choice.
const UNBOUND_PRIVILEGES: &str = "WITH mine AS (SELECT * FROM pg_catalog.pg_roles WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER'))
    SELECT 1, 'is a superuser, or can become one' FROM mine WHERE rolsuper
    UNION SELECT 2, 'has REPLICATION' FROM mine WHERE rolreplication
    UNION SELECT 3, 'has the role ' || rolname FROM mine
        WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
    UNION SELECT 4, 'may call ' || proname FROM pg_catalog.pg_proc, mine
        WHERE proname IN ('pg_read_file', 'pg_read_binary_file', 'lo_import', 'lo_export', 'pg_file_write', 'dblink_connect_u')
        AND pg_catalog.has_function_privilege(mine.oid, pg_proc.oid, 'EXECUTE')
        AND prolang IN (SELECT oid FROM pg_catalog.pg_language WHERE lanname IN ('internal', 'c'))
    UNION SELECT 5, 'may use dblink with the server ' || srvname FROM pg_catalog.pg_foreign_server, mine
        WHERE pg_catalog.has_server_privilege(mine.oid, pg_foreign_server.oid, 'USAGE')
        AND EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = 'dblink_exec' AND pg_catalog.has_function_privilege(mine.oid, oid, 'EXECUTE'))
    ORDER BY 1, 2 LIMIT 1";

/// Before version 16, a statement can reset `transaction_read_only`. The rollback undoes what it then writes, but for a sequence.
const COULD_MOVE_A_SEQUENCE: &str = "SELECT 'may change sequences, while this statement could lift read-only mode on PostgreSQL before 16'
    FROM pg_catalog.pg_sequence, pg_catalog.pg_roles
    WHERE pg_catalog.current_setting('server_version_num')::int < 160000 AND pg_catalog.pg_has_role(session_user, pg_roles.oid, 'MEMBER')
        AND pg_catalog.has_sequence_privilege(pg_roles.oid, seqrelid, 'USAGE, UPDATE') LIMIT 1";

/// Runs for each call, since a grant can change while a connection is kept.
pub async fn check(wire: &mut Wire, database: &str, bound: &BoundQuery) -> Result<()> {
    let mut privilege = wire.fetch(UNBOUND_PRIVILEGES, &[]).await?.concat().pop();
    if privilege.is_none() && bound.query.readonly && bound.statements.iter().any(Statement::could_change_settings) {
        privilege = wire.fetch(COULD_MOVE_A_SEQUENCE, &[]).await?.concat().pop();
    }
    let Some(privilege) = privilege else { return Ok(()) };
    let database = format!("\"{}\"", database.replace('"', "\"\""));
    let statements = format!(
        "CREATE ROLE agent LOGIN PASSWORD '…'; GRANT CONNECT ON DATABASE {database} TO agent; \
         GRANT USAGE ON SCHEMA public TO agent; GRANT SELECT ON ALL TABLES IN SCHEMA public TO agent;"
    );
    bail!(unfit_login(&privilege, &statements))
}
