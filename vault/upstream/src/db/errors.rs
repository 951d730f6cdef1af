//! What a database's errors say to the agent.

use std::io;

use policy::{BoundQuery, FreeSql};
use protocol::failure::{Code, Failure};

use crate::tls;

/// The SQLSTATE of a write in a read-only transaction.
pub(super) const READ_ONLY: &str = "25006";

/// The class of SQLSTATEs for a login that is refused.
pub(super) const INVALID_AUTHORIZATION: &str = "28";

/// An error that a SQL server has reported.
#[derive(Debug, Default)]
pub(super) struct ServerError {
    pub message: String,
    pub state: String,
    pub hint: String,
    /// Where it happened. It may quote values, and is never shown.
    pub context: String,
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} (SQLSTATE {})", self.message, self.state)?;
        if self.hint.is_empty() { Ok(()) } else { write!(formatter, ". Hint: {}", self.hint) }
    }
}

impl std::error::Error for ServerError {}

/// A server's message may quote any value of any row, and nothing in it says from which column.
pub(super) fn without_data(mut error: anyhow::Error) -> anyhow::Error {
    // Connection, transaction state, login, catalog, rollback, syntax and rights, resources, and cancellation.
    const CLASSES_WITHOUT_DATA: [&str; 9] = ["08", "25", "28", "3D", "40", "42", "53", "57", "70"];
    if let Some(said) = error.downcast_mut::<ServerError>()
        && !CLASSES_WITHOUT_DATA.iter().any(|class| said.state.starts_with(class))
    {
        said.message = "the query failed, and the server's message is withheld, as it may quote one of the preset's \
                        `hidden_fields`"
            .to_owned();
        said.hint.clear();
    }
    error
}

pub(super) fn connection_failed(cause: impl std::error::Error + 'static) -> anyhow::Error {
    let message =
        format!("the connection failed ({cause}). Nothing is sent again, so check whether a write took effect");
    tls::connection_failure(message, &cause).into()
}

pub(super) fn connection_closed() -> anyhow::Error {
    connection_failed(io::Error::other("the server closed it"))
}

pub(super) fn login_refused(error: impl std::fmt::Display) -> anyhow::Error {
    Failure::new(Code::LoginFailed, error.to_string()).into()
}

pub(super) fn no_tls() -> Failure {
    Failure::new(Code::TlsFailed, "the server offers no TLS. Turn it on there, or tunnel with `via` and `tls = false`")
}

/// `power` is what the login can do, and `statements` make a better one.
pub(super) fn unfit_login(power: &str, statements: &str) -> String {
    format!(
        "db_sql refuses this preset's login: it {power}, and a read-only transaction does not bind that. Nothing was run. \
         The user can make a fitting one and give it to the preset: {statements}"
    )
}

/// Says what would let a refused write through.
pub(super) fn with_fix_for_write(error: anyhow::Error, bound: &BoundQuery, sql: FreeSql) -> anyhow::Error {
    if !bound.query.readonly || error.downcast_ref::<ServerError>().is_none_or(|said| said.state != READ_ONLY) {
        return error;
    }
    let fix = match sql {
        _ if !bound.is_free => "The user can take `readonly` off the query",
        FreeSql::Prompt => "To have the user asked, call again with `write` set to true",
        _ => "The preset's `sql` is `readonly`. With `prompt`, the user is asked about each write",
    };
    anyhow::anyhow!("{error:#}. {fix}")
}
