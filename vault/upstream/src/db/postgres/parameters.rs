//! Finding the types that a statement's parameters need. Values then go as text, for the server to read as those.

use anyhow::{Result, ensure};
use policy::ValueClass;
use policy::statement::Statement;
use protocol::json::Json;

use super::dates::depends_on_date_style;
use super::values::oid;
use super::wire::{BINARY, Event, Wire};
use crate::db::errors::ServerError;

const TYPE_NAMES: &str = "SELECT pg_catalog.format_type(t, -1) FROM pg_catalog.unnest($1::pg_catalog.oid[]) t";
const UNKNOWN: u32 = 0;

/// The types of a statement's parameters, and the formats in which its columns are read.
#[derive(Clone, Default)]
pub struct Signature {
    pub types: Vec<u32>,
    /// The types, as SQL spells them.
    pub type_names: Vec<String>,
    /// Empty if every column comes as text.
    pub result_formats: Vec<i16>,
    /// A type was chosen for these very values.
    pub is_widened: bool,
}

impl Signature {
    pub fn can_hold(&self, values: &[Json]) -> bool {
        self.types.iter().zip(values).all(|(type_oid, value)| wider_type(*type_oid, value).is_none())
    }
}

/// `price * 1.1` is no error in psql, although the server would take `$1` there for an integer.
fn wider_type(type_oid: u32, value: &Json) -> Option<u32> {
    let number = value.text();
    let fits = match type_oid {
        oid::INT2 => number.parse::<i16>().is_ok(),
        oid::INT4 => number.parse::<i32>().is_ok(),
        oid::INT8 => number.parse::<i64>().is_ok(),
        _ => true,
    };
    let wider = if number.parse::<i64>().is_ok() { oid::INT8 } else { oid::NUMERIC };
    (!fits && number.parse::<f64>().is_ok()).then_some(wider)
}

pub fn has_iso_dates(wire: &Wire) -> bool {
    let style = wire.setting("DateStyle");
    style.is_empty() || style.starts_with("ISO")
}

/// The statement decides each type. Only where it cannot, as in `SELECT $1`, is the `declared` type used.
pub async fn signature_of(
    wire: &mut Wire,
    statement: &Statement,
    declared: &[String],
    values: &[Json],
    in_transaction: bool,
) -> Result<Signature> {
    if declared.is_empty() && has_iso_dates(wire) {
        return Ok(Signature::default());
    }
    // One of several statements may skip a number, whose type nothing would tell.
    let is_skipped = |index| index < statement.values_needed() && !statement.values.contains(&index);
    let open: Vec<u32> = (0..declared.len()).map(|index| if is_skipped(index) { oid::TEXT } else { UNKNOWN }).collect();
    let inferred = describe(wire, statement, &open, in_transaction).await?;

    let found = inferred.as_ref().map_or(&[][..], |signature| &signature.types);
    let mut hints = Vec::new();
    for (index, declared) in declared.iter().enumerate() {
        hints.push(match (found.get(index), ValueClass::of(declared)) {
            (Some(found), _) if *found != oid::TEXT => wider_type(*found, &values[index]).unwrap_or(*found),
            (_, ValueClass::Integer) => oid::INT8,
            (_, ValueClass::Float) => oid::FLOAT8,
            (_, ValueClass::Boolean) => oid::BOOL,
            _ => oid::TEXT,
        });
    }
    let is_widened = inferred.as_ref().is_ok_and(|signature| !signature.can_hold(values));
    let mut signature = if hints == found {
        inferred?
    } else {
        describe(wire, statement, &hints, in_transaction).await?.or(inferred)?
    };
    ensure!(
        signature.types.len() == declared.len(),
        "the statement has {} parameters, and got {}",
        signature.types.len(),
        declared.len()
    );
    let oids: Vec<String> = signature.types.iter().map(u32::to_string).collect();
    signature.type_names = wire.fetch(TYPE_NAMES, &[&format!("{{{}}}", oids.join(","))]).await?.concat();
    Ok(Signature { is_widened, ..signature })
}

/// The inner error is the server's refusal, which the connection and its transaction survive.
async fn describe(
    wire: &mut Wire,
    statement: &Statement,
    types: &[u32],
    in_transaction: bool,
) -> Result<Result<Signature>> {
    if in_transaction {
        wire.queue_command("SAVEPOINT describing")?;
    }
    wire.queue_description(&statement.text, types)?;
    wire.sync();
    let mut described = read_description(wire).await;
    if let Err(error) = described {
        if !error.is::<ServerError>() || wire.recover().await.is_err() {
            return Err(error);
        }
        if in_transaction {
            wire.queue_command("ROLLBACK TO describing")?;
        }
        described = Err(error);
    }
    if in_transaction {
        wire.queue_command("RELEASE describing")?;
    }
    Ok(described)
}

async fn read_description(wire: &mut Wire) -> Result<Signature> {
    let mut signature = Signature::default();
    loop {
        match wire.next().await? {
            Event::ParameterTypes(types) => signature.types = types,
            Event::Columns(columns) if !has_iso_dates(wire) => {
                let format = |oid| if depends_on_date_style(oid) { BINARY } else { 0 };
                signature.result_formats = columns.iter().map(|column| format(column.oid)).collect();
            }
            Event::Ready => return Ok(signature),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_that_does_not_fit_its_integer_type_widens_it() {
        for (type_oid, json, wider) in [
            (oid::INT2, "32767", None),
            (oid::INT2, "32768", Some(oid::INT8)),
            (oid::INT4, "1.1", Some(oid::NUMERIC)),
            (oid::INT8, "9223372036854775808", Some(oid::NUMERIC)),
            (oid::INT4, r#""1.1""#, None),
            (oid::INT4, "null", None),
            (oid::TEXT, "1.1", None),
        ] {
            assert_eq!(wider_type(type_oid, &Json::parse(json).unwrap()), wider, "{json}");
        }
    }
}
