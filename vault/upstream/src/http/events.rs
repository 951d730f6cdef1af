//! Server-sent events, from the pieces of a body to the data of each event.

use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::limits::MESSAGE_BYTES;

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    /// A line may end in CR, in LF, or in both.
    is_after_carriage_return: bool,
    id: Option<Vec<u8>>,
    /// Of the last whole event. With it, a stream that has ended can be taken up again.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants us to wait before that.
    pub retry: Option<Duration>,
}

impl Events {
    /// Gives the data of the events that `piece` completes.
    pub fn push(&mut self, piece: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut whole = Vec::new();
        for part in piece.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let was_after_carriage_return =
                std::mem::replace(&mut self.is_after_carriage_return, part.ends_with(b"\r"));
            match part {
                b"\n" if was_after_carriage_return => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    whole.extend(self.end_line());
                }
                text => self.line.extend_from_slice(text),
            }
            ensure!(self.held_bytes() <= MESSAGE_BYTES, "a message is over {MESSAGE_BYTES} bytes. Ask for less");
        }
        Ok(whole)
    }

    /// Of the event that is not yet whole.
    pub fn held_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    /// For a new stream, after one that may have been cut in the middle of an event.
    pub fn restart(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::default() };
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.id = Some(id.trim_ascii().to_vec());
        } else if let Some(retry) = line.strip_prefix(b"retry:") {
            self.retry = String::from_utf8_lossy(retry).trim().parse().ok().map(Duration::from_millis);
        } else if line.is_empty() {
            // An empty id takes the last one back.
            self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            return Some(std::mem::take(&mut self.data)).filter(|data| !data.trim_ascii().is_empty());
        }
        None
    }
}
