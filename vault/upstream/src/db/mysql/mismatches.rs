//! MySQL finds the number 0 equal to any word, and only warns. Where a parameter causes that, the rows are the wrong ones.
//!
//! The server's own words quote the value that did not fit, which may be another row's, so they are never passed on.

use anyhow::{Result, ensure};
use protocol::text::prefix;
use redact::HiddenFields;

use super::server::Server;
use super::values::Input;

/// The warnings that a value was cut or misread to fit a type.
const MISMATCHES: [&str; 2] = ["1292", "1366"];
/// The server quotes at least this much of a value.
const QUOTED_BYTES: usize = 32;

const OF_A_PARAMETER: &str =
    "a parameter does not have its column's type. Send text as a string, and a number as a number";
const OF_EITHER: &str = "text was read as a number and is none: either a number parameter does not have its column's \
    type, and must be sent as a string, or the statement itself converts a column's text";
const OF_THE_STATEMENT: &str = "a value in the statement or in a row does not fit the type that it is read as";
const WITHHELD: &str = "a parameter does not have its column's type, or the statement converts a value that does not \
    fit. Which of them is withheld, as the preset has `hidden_fields`. Send text as a string and a number as a number, \
    or ask the user to mend the query";

#[derive(Debug, PartialEq)]
pub enum Cause {
    Parameter,
    /// A number parameter may have had a text column converted, or else the statement did.
    Either,
    Statement,
    /// To say whether the quoted value is a parameter would confirm a guess at a hidden value.
    Withheld,
}

/// The messages of the last statement's mismatches.
pub async fn warnings(server: &mut Server) -> Result<Vec<String>> {
    let mut shown = server.run("SHOW WARNINGS; SHOW COUNT(*) WARNINGS").await?;
    let total: usize = shown.pop().unwrap_or_default().concat().parse()?;
    let mut messages = Vec::new();
    for warning in &shown {
        if let [_, code, message] = warning.as_slice()
            && MISMATCHES.contains(&code.as_str())
        {
            messages.push(message.clone());
        }
    }
    ensure!(
        total <= shown.len() || !messages.is_empty(),
        "the statement gave {total} warnings, more than the server keeps, so its parameters cannot be checked. Mend their cause"
    );
    Ok(messages)
}

pub fn cause(messages: &[String], inputs: &[Input], hidden: HiddenFields<'_>) -> Cause {
    if !hidden.is_empty() {
        return Cause::Withheld;
    }
    let is_quoted = |text: &str| messages.iter().any(|message| quotes(message, text));
    let is_blamed = |input: &Input| match input {
        Input::Null => false,
        Input::Bytes(_) => true,
        other => other.as_text().is_some_and(|text| is_quoted(&text)),
    };
    let reads_text_as_number = messages.iter().any(|message| is_about_a_number(message));
    if inputs.iter().any(is_blamed) {
        Cause::Parameter
    } else if reads_text_as_number && inputs.iter().any(Input::is_number) {
        Cause::Either
    } else {
        Cause::Statement
    }
}

/// Whether an error says that a value was cut to fit a type. Only its words can tell: the error's number, 1292, and its
/// SQLSTATE are also those of a wrong date for a column, whose message is passed on.
pub fn is_truncation(message: &str) -> bool {
    message.starts_with("Truncated incorrect")
}

/// Whether a mismatch is of text that was read as a number. The server names the type only in the message's words.
fn is_about_a_number(message: &str) -> bool {
    message.contains(" DOUBLE ") || message.contains(" DECIMAL ")
}

/// The server cuts a long value, and may escape a character that is not plain, so only the plain start is compared.
fn quotes(message: &str, value: &str) -> bool {
    let is_plain = |character: char| (' '..='~').contains(&character);
    let plain = &value[..value.find(|character| !is_plain(character)).unwrap_or(value.len())];
    let start = prefix(plain, QUOTED_BYTES);
    message.match_indices(&format!("'{start}")).any(|(at, quoted)| {
        let next = message[at + quoted.len()..].chars().next().unwrap_or(' ');
        if start.len() < plain.len() {
            // The server may have cut the value anywhere from here on.
            true
        } else if plain.len() < value.len() {
            !is_plain(next) || matches!(next, '\\' | '?')
        } else {
            next == '\''
        }
    })
}

impl Cause {
    pub fn explanation(&self) -> &'static str {
        match self {
            Self::Parameter => OF_A_PARAMETER,
            Self::Either => OF_EITHER,
            Self::Statement => OF_THE_STATEMENT,
            Self::Withheld => WITHHELD,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_blamed_only_if_the_warning_quotes_it() {
        let text = |text: &str| Input::Text(text.to_owned());
        let long = "a".repeat(200);
        for (type_name, quoted, input, expected) in [
            ("DOUBLE", "7x", text("7x"), Cause::Parameter),
            ("DOUBLE", &long[..128], text(&long), Cause::Parameter),
            ("DOUBLE", r"caf\xC3\xA9", text("café"), Cause::Parameter),
            ("DOUBLE", "7xy", text("7x"), Cause::Statement),
            ("DOUBLE", "Ada", Input::Null, Cause::Statement),
            ("DOUBLE", "Ada", Input::Signed(0), Cause::Either),
            ("DECIMAL", "Ada", Input::Float(0.5), Cause::Either),
            ("time", "Ada", Input::Signed(0), Cause::Statement),
        ] {
            let (messages, inputs) = ([format!("Truncated incorrect {type_name} value: '{quoted}'")], [input]);
            assert!(is_truncation(&messages[0]));
            assert_eq!(cause(&messages, &inputs, HiddenFields(&[])), expected, "{quoted}");
            assert_eq!(cause(&messages, &inputs, HiddenFields(&["card".to_owned()])), Cause::Withheld);
        }
    }
}
