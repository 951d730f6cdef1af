//! Splitting a local server's output into lines, each of which is redacted.

use protocol::limits::MESSAGE_BYTES;
use protocol::mcp::{END_BYTES, FromServer};
use redact::{Fill, Redactor, StreamRedactor};

use super::link::redacted;

#[derive(Default)]
pub(super) struct Lines {
    /// The start of a line. If it never ends it is never passed on, since it may stop in the middle of a key.
    line: Vec<u8>,
    long_line: Option<LongLine>,
}

/// A line that is over the limit. All of it is redacted, so that neither of the ends that are kept cuts a key.
struct LongLine {
    redactor: StreamRedactor,
    ends: Vec<u8>,
}

impl Lines {
    /// Gives the lines that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8], keys: &Redactor) -> Vec<FromServer> {
        let mut whole = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(part);
            if self.line.len() > MESSAGE_BYTES || self.long_line.is_some() {
                let long_line = self.long_line.get_or_insert_with(|| LongLine::new(keys.clone()));
                long_line.push(&std::mem::take(&mut self.line));
            }
            if part.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                whole.push(self.long_line.take().map_or_else(|| redacted(&line, keys), LongLine::finish));
            }
        }
        whole
    }
}

impl LongLine {
    fn new(keys: Redactor) -> Self {
        Self { redactor: StreamRedactor::new(keys, Fill::Mark), ends: Vec::new() }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.redactor.push(bytes);
        self.ends.extend_from_slice(self.redactor.release().as_bytes());
        if self.ends.len() > 2 * END_BYTES {
            self.ends.drain(END_BYTES..self.ends.len() - END_BYTES);
        }
    }

    fn finish(mut self) -> FromServer {
        self.ends.extend_from_slice(self.redactor.finish().as_bytes());
        FromServer::too_long(&self.ends)
    }
}
