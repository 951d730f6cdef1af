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

#[derive(Clone, Default)]
pub struct Shape {
    pub types: Vec<u32>,
    /// As SQL spells them.
    pub type_names: Vec<String>,
    /// Empty if every column comes as text.
    pub result_formats: Vec<i16>,
    /// A type was chosen for these very values.
    pub is_widened: bool,
}

impl Shape {
    pub fn holds(&self, values: &[Json]) -> bool {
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

/// The statement decides each type. Only where it cannot, as in `SELECT $1`, does the one that is `declared`.
pub async fn shape_of(
    wire: &mut Wire,
    statement: &Statement,
    declared: &[String],
    values: &[Json],
    in_transaction: bool,
) -> Result<Shape> {
    if declared.is_empty() && has_iso_dates(wire) {
        return Ok(Shape::default());
    }
    // One of several statements may skip a number, whose type nothing would tell.
    let is_skipped = |index| index < statement.values_needed() && !statement.values.contains(&index);
    let open: Vec<u32> = (0..declared.len()).map(|index| if is_skipped(index) { oid::TEXT } else { UNKNOWN }).collect();
    let inferred = describe(wire, statement, &open, in_transaction).await?;

    let found = inferred.as_ref().map_or(&[][..], |shape| &shape.types);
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
    let is_widened = inferred.as_ref().is_ok_and(|shape| !shape.holds(values));
    let mut shape = if hints == found {
        inferred?
    } else {
        describe(wire, statement, &hints, in_transaction).await?.or(inferred)?
    };
    ensure!(
        shape.types.len() == declared.len(),
        "the statement has {} parameters, and got {}",
        shape.types.len(),
        declared.len()
    );
    let oids: Vec<String> = shape.types.iter().map(u32::to_string).collect();
    shape.type_names = wire.fetch(TYPE_NAMES, &[&format!("{{{}}}", oids.join(","))]).await?.concat();
    Ok(Shape { is_widened, ..shape })
}

/// The inner error is the server's refusal, which the connection and its transaction survive.
async fn describe(
    wire: &mut Wire,
    statement: &Statement,
    types: &[u32],
    in_transaction: bool,
) -> Result<Result<Shape>> {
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

async fn read_description(wire: &mut Wire) -> Result<Shape> {
    let mut shape = Shape::default();
    loop {
        match wire.next().await? {
            Event::ParameterTypes(types) => shape.types = types,
            Event::Columns(columns) if !has_iso_dates(wire) => {
                let format = |oid| if depends_on_date_style(oid) { BINARY } else { 0 };
                shape.result_formats = columns.iter().map(|column| format(column.oid)).collect();
            }
            Event::Ready => return Ok(shape),
            _ => {}
        }
    }
}
