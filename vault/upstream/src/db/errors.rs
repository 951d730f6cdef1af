//! What a database's errors say to the agent.

/// What a database said about a statement.
#[derive(Debug)]
pub(super) struct ServerError {
    pub message: String,
    pub state: String,
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} (SQLSTATE {})", self.message, self.state)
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
    }
    error
}

/// The server's own words where there are any. sqlx repeats them down its chain of causes.
pub(super) fn explain(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Database(error) => {
            ServerError { message: error.message().to_owned(), state: error.code().unwrap_or_default().into() }.into()
        }
        sqlx::Error::Io(error) => anyhow::anyhow!(
            "the connection failed ({error}). Nothing is sent again, so check whether a write took effect"
        ),
        other => anyhow::anyhow!("{other}"),
    }
}

pub(super) fn explain_login(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Io(error) => error.into(),
        other => explain(other),
    }
}
