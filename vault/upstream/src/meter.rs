//! Telling the client how far a transfer has come.

use std::time::Duration;

use protocol::message::Progress;
use tokio::time::Instant;

use crate::call::Call;

const REPORT_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Meter<'a> {
    call: &'a Call<'a>,
    pub done: u64,
    total: Option<u64>,
    next_report: Instant,
}

impl<'a> Meter<'a> {
    pub fn new(call: &'a Call<'a>, total: Option<u64>) -> Self {
        Self { call, done: 0, total, next_report: Instant::now() }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if Instant::now() >= self.next_report {
            self.next_report = Instant::now() + REPORT_EVERY;
            (self.call.report_progress)(Progress::Transferred { bytes: self.done, total: self.total });
        }
    }
}
