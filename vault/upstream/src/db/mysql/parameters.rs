//! The types that MySQL finds for a statement's parameters. sqlx reads past them, and MariaDB finds none.
//!
//! MySQL finds the number 0 equal to any word, and for a TEXT column does not even warn. So a number goes as a number
//! only where the statement needs one.

use anyhow::{Context, Result};

use super::packet::{ERROR, OK, Packet};
use crate::ssh::connection::Stream;

/// A parameter that meets no column gets the connection's collation. A collation that no column has marks it.
pub const MARK_OPEN_PARAMETERS: &str = "SET collation_connection = utf8mb4_esperanto_ci, character_set_results = NULL";
const MARK: u16 = 241;

const PING: u8 = 0x0e;
const PREPARE: u8 = 0x16;
const CLOSE: u8 = 0x19;
/// DECIMAL, the integers, the floats, YEAR, BIT and JSON.
const TYPES_FOR_NUMBERS: [u8; 12] = [0, 1, 2, 3, 4, 5, 8, 9, 13, 16, 245, 246];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParameterType {
    Number,
    /// Text, or anything else that the server reads from text, such as a date.
    Text,
    /// The statement does not say, as in `SELECT ?`.
    Open,
}

/// `None` if the server cannot prepare the statement.
pub async fn describe(server: &mut Box<dyn Stream>, statement: &str) -> Result<Option<Vec<ParameterType>>> {
    command(PREPARE, statement.as_bytes()).write(server).await?;
    let prepared = Packet::read(server).await?;
    let [OK, a, b, c, d, _, _, low, high, ..] = prepared.payload[..] else { return Ok(None) };
    let mut types = Vec::new();
    for _ in 0..u16::from_le_bytes([low, high]) {
        types.push(type_in(&Packet::read(server).await?.payload).context("a parameter's definition is too short")?);
    }
    command(CLOSE, &[a, b, c, d]).write(server).await?;
    // Servers differ on what follows the parameters. The answer to a ping comes after all of that.
    command(PING, &[]).write(server).await?;
    while ![OK, ERROR].contains(&Packet::read(server).await?.kind()) {}
    Ok(Some(types))
}

fn command(code: u8, argument: &[u8]) -> Packet {
    Packet { sequence: 0, payload: [&[code], argument].concat() }
}

/// A definition ends with a collation, a length, a type, and five bytes more.
fn type_in(definition: &[u8]) -> Option<ParameterType> {
    let [low, high, _, _, _, _, type_code, ..] = *definition.last_chunk::<12>()?;
    Some(if TYPES_FOR_NUMBERS.contains(&type_code) {
        ParameterType::Number
    } else if u16::from_le_bytes([low, high]) == MARK {
        ParameterType::Open
    } else {
        ParameterType::Text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_open_only_if_it_is_text_with_the_marking_collation() {
        let (bigint, varchar, date) = (8, 253, 10);
        for (collation, type_code, expected) in [
            (63, bigint, ParameterType::Number),
            (MARK, bigint, ParameterType::Number),
            (255, varchar, ParameterType::Text),
            (63, date, ParameterType::Text),
            (MARK, varchar, ParameterType::Open),
        ] {
            let definition =
                [&b"\x03def\0\0\0\x01?\0\x0c"[..], &collation.to_le_bytes(), &[0; 4], &[type_code], &[0; 5]];
            assert_eq!(type_in(&definition.concat()), Some(expected));
        }
        assert_eq!(type_in(&[0; 11]), None);
    }
}
