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
