//! Turning sqlx's errors into ours.

use sqlx::mysql::MySqlDatabaseError;

use crate::db::errors::{INVALID_AUTHORIZATION, ServerError, connection_failed, login_refused};

/// The numbers of "Access denied" errors whose SQLSTATE does not say so: no access to the database, and an account that
/// MySQL has locked, that MySQL has blocked after failed logins, or that MariaDB has locked.
const OTHER_LOGIN_REFUSALS: [u16; 4] = [1044, 3118, 3955, 4151];

/// Keeps the server's own message where there is one, without sqlx's chain of causes, which repeats it.
pub fn explain(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Database(error) => {
            let (message, state) = (error.message().to_owned(), error.code().unwrap_or_default().into());
            ServerError { message, state, ..ServerError::default() }.into()
        }
        sqlx::Error::Io(error) => connection_failed(error),
        other => anyhow::anyhow!("{other}"),
    }
}

pub fn explain_login(error: sqlx::Error) -> anyhow::Error {
    let from_server = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
    if from_server.is_some_and(|error| refuses_login(error.number(), error.code().unwrap_or_default())) {
        return login_refused(explain(error));
    }
    match error {
        sqlx::Error::Io(error) => error.into(),
        other => explain(other),
    }
}

fn refuses_login(number: u16, state: &str) -> bool {
    state.starts_with(INVALID_AUTHORIZATION) || OTHER_LOGIN_REFUSALS.contains(&number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_login_is_known_by_its_number_or_sqlstate() {
        for (number, state, expected) in [
            (1045, "28000", true),
            (1698, "28000", true),
            (1044, "42000", true),
            (4151, "HY000", true),
            // An unknown database, and too many connections.
            (1049, "42000", false),
            (1040, "08004", false),
        ] {
            assert_eq!(refuses_login(number, state), expected, "{number}");
        }
    }
}
