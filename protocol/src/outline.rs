//! As much of a call as the audit log keeps: never its query, its body or a database query's values.

use serde::{Deserialize, Serialize};

use crate::operation::{Action, Transfer};
use crate::text::shell_word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Outline {
    Http {
        method: String,
        path: String,
    },
    /// A plain command, or a named one with its values.
    Command {
        line: String,
    },
    Transfer(Transfer),
    Query {
        name: String,
        value_count: usize,
    },
    Probe,
}

impl Outline {
    pub fn of(action: &Action) -> Self {
        match action {
            Action::Http(call) => Self::Http {
                method: call.method.trim().to_ascii_uppercase(),
                path: call.path.split('?').next().unwrap_or_default().to_owned(),
            },
            Action::Exec { line } => Self::Command { line: line.clone() },
            Action::Run { command, values } => {
                let mut line = command.clone();
                for (name, value) in values {
                    line += &format!(" {name}={}", shell_word(value));
                }
                Self::Command { line }
            }
            Action::Transfer(transfer) => Self::Transfer(transfer.clone()),
            Action::Query { name, values } => Self::Query { name: name.clone(), value_count: values.len() },
            Action::Probe { .. } => Self::Probe,
        }
    }
}
