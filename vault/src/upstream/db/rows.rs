//! A query's rows, redacted one by one and kept until the result is full.

use std::time::{Duration, Instant};

use protocol::config::ResultLimits;
use protocol::limits;
use protocol::policy::Query;
use protocol::shape::{Json, Shaped};

use crate::redact::{Redacted, Redactor};

const ADVICE: &str = "Ask for fewer rows or columns.";

pub(super) struct Rows<'a> {
    redactor: Redactor,
    limits: &'a ResultLimits,
    kept: Vec<Redacted>,
    bytes: usize,
    is_full: bool,
    /// When to give up on a query whose further rows are only being counted.
    patience: Option<Instant>,
    /// What the server says that the statement changed or returned. `None` if it was stopped first.
    pub affected: Option<u64>,
}

impl<'a> Rows<'a> {
    pub fn new(redactor: Redactor, limits: &'a ResultLimits) -> Self {
        Self { redactor, limits, kept: Vec::new(), bytes: 1, is_full: false, patience: None, affected: None }
    }

    /// Returns whether there is room for more. Once there is none, `row` is not called.
    pub fn push(&mut self, row: impl FnOnce() -> anyhow::Result<Json>) -> anyhow::Result<bool> {
        if !self.is_full {
            let row = self.redactor.json_or_string(row()?.text()).select_in_row(self.limits);
            self.bytes += row.len() + 1;
            let is_over = self.bytes > self.limits.max_bytes.unwrap_or(limits::RESULT_BYTES - 1024);
            // A first row that is too large is kept, to be cut inside.
            self.is_full = is_over && (!self.kept.is_empty() || self.limits.max_bytes.is_some());
            self.kept.extend((!self.is_full).then_some(row));
        }
        Ok(!self.is_full)
    }

    /// Asked once the result is full. Stopping rolls back, so whatever may write gets to finish.
    pub fn should_stop(&mut self, query: &Query) -> bool {
        query.readonly
            || (Instant::now() > *self.patience.get_or_insert_with(|| Instant::now() + Duration::from_secs(1))
                && protocol::sql::is_for_rows(&query.template))
    }

    pub fn into_result(mut self) -> Redacted {
        let mut notice = None;
        if self.is_full && self.limits.max_bytes.is_some() {
            self.kept.clear();
            notice = Shaped::too_large(
                self.limits,
                if self.affected.is_some() { ADVICE } else { "The query was stopped and rolled back." },
            )
            .notice;
        } else if self.is_full {
            let rest = self.affected.map_or("the query was stopped there and rolled back".to_owned(), |all| {
                format!("the statement ran to its end, on {all}")
            });
            notice = Some(format!(
                "Incomplete: cut to fit 64 KiB. These are the first {} rows, and {rest}. {ADVICE}",
                self.kept.len()
            ));
        }
        let affected = self.affected.unwrap_or(self.kept.len() as u64);
        let (rows, cut) = Redacted::array(self.kept).fit(
            &ResultLimits { max_bytes: self.limits.max_bytes, ..ResultLimits::default() },
            0,
            ADVICE,
        );
        let notice = match (cut, notice) {
            (Some(_), Some(_)) => {
                Some(self.redactor.string(&format!("Incomplete: this is the start of the first row only. {ADVICE}")))
            }
            (cut, notice) => cut.or(notice.map(|notice| self.redactor.string(&notice))),
        };
        Redacted::object([
            ("rows_affected", Some(Redacted::number(affected as i64))),
            ("notice", notice),
            ("rows", Some(rows)),
        ])
    }
}
