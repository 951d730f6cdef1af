//! A query's rows, redacted one by one and kept until the result is full.

use std::time::{Duration, Instant};

use policy::{BoundQuery, ResultLimits};
use protocol::json::Json;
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
    /// Its column is one of the `hidden_fields`, by its own name or by where it comes from.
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

    /// Asked once the result is full. Stopping rolls back, so whatever may write gets to finish.
    pub fn should_stop(&mut self, bound: &BoundQuery) -> bool {
        let counting_until = *self.counting_until.get_or_insert_with(|| Instant::now() + Duration::from_secs(1));
        let is_for_rows = matches!(bound.statements.as_slice(), [only] if only.is_for_rows());
        bound.query.readonly || (is_for_rows && Instant::now() > counting_until)
    }

    pub fn ran_to_its_end(&mut self) {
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

/// It ends between characters, if the bytes are text.
fn window_of(bytes: &[u8]) -> &[u8] {
    let continues_a_character = |at: &usize| bytes[*at] & 0xc0 == 0x80;
    let end = (WINDOW_BYTES - 3..=WINDOW_BYTES).rev().find(|at| !continues_a_character(at));
    &bytes[..end.unwrap_or(WINDOW_BYTES)]
}
