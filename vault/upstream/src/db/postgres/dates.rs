//! Dates from a server whose `DateStyle` is not ISO. Their text names a zone only by its letters, so they are read as
//! binary. Changing the setting instead would change what a cast to text gives.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use protocol::json::Json;

use super::values::oid;

const EPOCH: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);

pub fn depends_on_date_style(type_oid: u32) -> bool {
    matches!(type_oid, oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ)
}

pub fn output(bytes: &[u8], type_oid: u32) -> Json {
    let since_epoch = match (bytes.try_into().map(i32::from_be_bytes), bytes.try_into().map(i64::from_be_bytes)) {
        (Ok(i32::MAX), _) | (_, Ok(i64::MAX)) => return Json::of("infinity"),
        (Ok(i32::MIN), _) | (_, Ok(i64::MIN)) => return Json::of("-infinity"),
        (Ok(days), _) => Some(SignedDuration::from_hours(24 * i64::from(days))),
        (_, microseconds) => microseconds.ok().map(SignedDuration::from_micros),
    };
    Json::of(&match since_epoch.and_then(|since| EPOCH.checked_add(since).ok()) {
        None => "(a date beyond the year 9999: cast it to text)".to_owned(),
        Some(time) if type_oid == oid::DATE => time.date().to_string(),
        Some(time) if type_oid == oid::TIMESTAMP => time.to_string(),
        Some(time) => format!("{time}+00:00"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_date_counts_from_the_year_2000() {
        for (bytes, type_oid, text) in [
            (&(-1_i32).to_be_bytes()[..], oid::DATE, "1999-12-31"),
            (&1_500_000_i64.to_be_bytes(), oid::TIMESTAMP, "2000-01-01T00:00:01.5"),
            (&0_i64.to_be_bytes(), oid::TIMESTAMPTZ, "2000-01-01T00:00:00+00:00"),
            (&i32::MAX.to_be_bytes(), oid::DATE, "infinity"),
            (&i64::MIN.to_be_bytes(), oid::TIMESTAMP, "-infinity"),
            (&4_000_000_i32.to_be_bytes(), oid::DATE, "(a date beyond the year 9999: cast it to text)"),
        ] {
            assert_eq!(output(bytes, type_oid).plain_text(), text);
        }
    }
}
