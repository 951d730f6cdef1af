//! A query's rows, redacted one by one and kept until the result is full.

use std::time::{Duration, Instant};

use policy::BoundQuery;
use protocol::json::Json;
use protocol::result_limits::ResultLimits;
use protocol::text::{clip, visible};
use protocol::{REDACTION_MARK, limits};
use redact::{HiddenFields, OVERLAP_BYTES, Redacted, Redactor, Shown, fit, select_in_row};

const ADVICE: &str = "Ask for fewer rows or columns.";
/// What is looked at of a value that is too large to convert. Hex shrinks on its way to base64, hence twice.
const WINDOW_BYTES: usize = 2 * (limits::RESULT_BYTES + OVERLAP_BYTES);

pub(super) struct Rows<'a> {
    redactor: Redactor,
    limits: &'a ResultLimits,
    shown: Vec<Redacted>,
    shown_bytes: usize,
    is_full: bool,
    /// When to give up on a query whose further rows are only being counted.
    counting_until: Option<Instant>,
    /// The rows that the server says were changed, and those that it sent.
    pub changed: u64,
    pub returned: u64,
    /// `None` if the query was stopped before its end.
    affected: Option<u64>,
    pub notices: Vec<String>,
    /// The driver's buffer stays as large as its largest row, so the connection is not worth keeping.
    pub had_huge_value: bool,
}

/// One value of a row, as the server sent it.
pub(super) struct Cell<'a> {
    /// The value's column is one of the `hidden_fields`, by its own name or by where it comes from.
    pub is_hidden: bool,
    /// `None` is NULL.
    pub bytes: Option<&'a [u8]>,
}

impl<'a> Rows<'a> {
    pub fn new(redactor: Redactor, limits: &'a ResultLimits) -> Self {
        Self {
            redactor,
            limits,
            shown: Vec::new(),
            shown_bytes: 1,
            is_full: false,
            counting_until: None,
            changed: 0,
            returned: 0,
            affected: None,
            notices: Vec::new(),
            had_huge_value: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn hidden(&self) -> HiddenFields<'a> {
        HiddenFields(&self.limits.hidden)
    }

    /// `keys` are the columns' names made distinct. `convert` reads the bytes of the column at an index.
    pub fn push_row(&mut self, keys: &[String], cells: &[Cell<'_>], convert: impl Fn(usize, &[u8]) -> Json) {
        let mut values = Vec::new();
        let mut converted_bytes = 0;
        for (index, cell) in cells.iter().enumerate() {
            let value = match cell.bytes {
                None => Json::of(&()),
                Some(_) if cell.is_hidden => Json::of(REDACTION_MARK),
                Some(bytes) if bytes.len() > WINDOW_BYTES && converted_bytes + bytes.len() > limits::RESPONSE_BYTES => {
                    let start = convert(index, window_of(bytes));
                    self.start_of_huge(&keys[index], &start, bytes.len())
                }
                Some(bytes) => {
                    converted_bytes += bytes.len();
                    convert(index, bytes)
                }
            };
            values.push(value);
        }
        self.push(Json::object(keys.iter().zip(values)));
    }

    fn start_of_huge(&mut self, key: &str, start: &Json, all_bytes: usize) -> Json {
        if !self.had_huge_value {
            let key = visible(&clip(&self.redactor.scrub(key), 80));
            self.notices.push(format!("Incomplete: `{key}` has only the start of {all_bytes} bytes."));
        }
        self.had_huge_value = true;
        let start = start.plain_text();
        if self.hidden().is_named_in(&start) {
            return Json::of(REDACTION_MARK);
        }
        Json::of(&self.redactor.scrub_start(&start, limits::RESULT_BYTES / 2))
    }

    pub fn push(&mut self, row: Json) {
        let mut row = self.hidden().hide_in_json(row);
        if let Some(selection) = &self.limits.fields {
            row = select_in_row(selection, &row);
        }
        let row = self.redactor.json(row);
        self.shown_bytes += row.size() + 1;
        let is_over = self.shown_bytes > self.limits.max_bytes.unwrap_or(limits::RESULT_BYTES - 1024);
        self.is_full = match self.limits.max_bytes {
            Some(_) => is_over || self.had_huge_value,
            // A first row that is too large is kept, to be cut inside.
            None => is_over && !self.shown.is_empty(),
        };
        if !self.is_full {
            self.shown.push(row);
        }
    }

    /// Whether to stop a query whose result is full. Stopping rolls back, so whatever may write gets to finish.
    pub fn should_stop(&mut self, bound: &BoundQuery) -> bool {
        let counting_until = *self.counting_until.get_or_insert_with(|| Instant::now() + Duration::from_secs(1));
        let is_for_rows = matches!(bound.statements.as_slice(), [only] if only.is_for_rows());
        bound.query.readonly || (is_for_rows && Instant::now() > counting_until)
    }

    pub fn mark_completed(&mut self) {
        self.affected = Some(if self.changed > 0 { self.changed } else { self.returned });
    }

    pub fn into_result(mut self) -> Redacted {
        let mut about_rows = None;
        if self.is_full && self.limits.max_bytes.is_some() {
            self.shown.clear();
            let advice = if self.affected.is_some() { ADVICE } else { "The query was stopped and rolled back." };
            about_rows = Shown::too_large(self.limits, advice).notice;
        } else if self.is_full {
            let rest = match self.affected {
                Some(all) => format!("the statement ran to its end, on {all}"),
                None => "the query was stopped there and rolled back".to_owned(),
            };
            let count = self.shown.len();
            about_rows =
                Some(format!("Incomplete: cut to fit 64 KiB. These are the first {count} rows, and {rest}. {ADVICE}"));
        }
        let affected = self.affected.unwrap_or(self.shown.len() as u64);
        let size_limit = ResultLimits { max_bytes: self.limits.max_bytes, ..ResultLimits::default() };
        let Shown { body: rows, notice: about_cut } = fit(Redacted::array(self.shown), &size_limit, 0, ADVICE);
        if about_cut.is_some() && about_rows.is_some() {
            self.notices.push(format!("Incomplete: this is the start of the first row only. {ADVICE}"));
        } else {
            self.notices.extend(about_cut.or(about_rows));
        }
        Redacted::result(
            self.notices,
            [("rows_affected", Some(Redacted::number(affected as i64))), ("rows", Some(rows))],
        )
    }
}

/// The start of a huge value. If the value is text, the start ends between characters.
fn window_of(bytes: &[u8]) -> &[u8] {
    let continues_a_character = |at: &usize| bytes[*at] & 0xc0 == 0x80;
    let end = (WINDOW_BYTES - 3..=WINDOW_BYTES).rev().find(|at| !continues_a_character(at));
    &bytes[..end.unwrap_or(WINDOW_BYTES)]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use redact::Secret;
    use serde_json::{Value, json};

    use super::*;

    /// The result of `count` rows that each have one column with `text` in it.
    fn result_of(limits: &ResultLimits, column: &str, text: Option<&str>, count: u64) -> Value {
        let mut redactor = Redactor::default();
        redactor.add(Arc::new(Secret::new("Xk29fjq0Lm7pw".into())));
        let mut rows = Rows::new(redactor, limits);
        for _ in 0..count {
            let cell = Cell { is_hidden: rows.hidden().contains(column), bytes: text.map(str::as_bytes) };
            if !rows.is_full() {
                rows.push_row(&[column.to_owned()], &[cell], |_, bytes| Json::of(str::from_utf8(bytes).unwrap()));
            }
            rows.returned += 1;
        }
        rows.mark_completed();
        let result = rows.into_result();
        assert!(result.size() <= limits::RESULT_BYTES);
        serde_json::from_str(result.text()).unwrap()
    }

    #[test]
    fn secrets_and_hidden_columns_are_marked_and_null_stays_null() {
        let limits = ResultLimits { hidden: vec!["card".to_owned()], ..ResultLimits::default() };
        for (column, text, shown) in [
            ("name", Some("Ada"), json!("Ada")),
            ("name", Some("Xk29fjq0Lm7pw"), json!(REDACTION_MARK)),
            ("Card", Some("4242"), json!(REDACTION_MARK)),
            ("card", None, Value::Null),
        ] {
            assert_eq!(result_of(&limits, column, text, 1)["rows"], json!([{column: shown}]));
        }
    }

    #[test]
    fn a_result_that_is_cut_has_whole_rows_and_says_so() {
        let text = "a".repeat(1000);
        let result = result_of(&ResultLimits::default(), "text", Some(&text), 100);
        let rows = result["rows"].as_array().unwrap();
        assert!((50..100).contains(&rows.len()) && rows.iter().all(|row| row["text"] == text));
        assert!(result["notice"].as_str().unwrap().contains(&format!("the first {} rows", rows.len())));
        assert_eq!(result["rows_affected"], 100);
    }

    #[test]
    fn a_first_row_that_is_too_large_is_cut_inside() {
        let result = result_of(&ResultLimits::default(), "text", Some(&"a".repeat(100_000)), 2);
        assert_eq!(result["rows"].as_array().unwrap().len(), 1);
        assert!(result["notice"].as_str().unwrap().contains("the start of the first row only"));
    }

    #[test]
    fn a_result_over_max_response_bytes_has_no_rows() {
        let limits = ResultLimits { max_bytes: Some(40), ..ResultLimits::default() };
        assert_eq!(result_of(&limits, "name", Some("Ada"), 2)["rows"].as_array().unwrap().len(), 2);
        let result = result_of(&limits, "name", Some("Ada"), 3);
        assert_eq!(result["rows"], json!([]));
        assert!(result["notice"].as_str().unwrap().contains("`max_response_bytes` (40)"));
    }

    #[test]
    fn the_start_of_a_huge_value_ends_between_characters() {
        for padding in 0..4 {
            let text = "a".repeat(padding) + &"🔑".repeat(WINDOW_BYTES / 4 + 1);
            assert!(str::from_utf8(window_of(text.as_bytes())).unwrap().len() > WINDOW_BYTES - 4);
        }
    }
}
