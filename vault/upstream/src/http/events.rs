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
    /// The id of the last whole event, from which a stream that has ended can be resumed.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants us to wait before we resume.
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

    /// The size of the event that is not yet whole.
    pub fn held_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    /// Prepares for a new stream. The previous stream may have been cut in the middle of an event.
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
            // An empty id resets the last id.
            self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            return Some(std::mem::take(&mut self.data)).filter(|data| !data.trim_ascii().is_empty());
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_read_the_same_in_pieces_of_any_size() {
        for (stream, data, last_id) in [
            ("data:a\n\ndata:b\ndata:c\n\n", &["a\n", "b\nc\n"][..], None),
            ("\u{feff}data:a\r\ndata:b\r\n\r\ndata:c\r\r", &["a\nb\n", "c\n"], None),
            (": a comment\nevent: message\n\nid: 1\ndata:\n\n", &[], Some("1")),
            ("id: 1\ndata:a\n\ndata:b\n\nid: 3\ndata:cut\n", &["a\n", "b\n"], Some("1")),
            ("id: 1\n\nid:\n\n", &[], None),
        ] {
            for size in 1..=stream.len() {
                let mut events = Events::default();
                let read: Vec<Vec<u8>> =
                    stream.as_bytes().chunks(size).flat_map(|piece| events.push(piece).unwrap()).collect();
                assert!(read.iter().eq(data.iter().map(|data| data.as_bytes())), "{stream:?} by {size}");
                assert_eq!(events.last_id.as_deref(), last_id.map(str::as_bytes), "{stream:?}");
            }
        }
    }

    #[test]
    fn a_new_stream_keeps_the_last_id_and_drops_half_an_event() {
        let mut events = Events::default();
        events.push(b"retry: 250\nid: 1\n\nid: 2\ndata:cut\ndata:o").unwrap();
        events.restart();
        assert_eq!(events.push(b"data:a\n\n").unwrap(), [b"a\n"]);
        assert_eq!((events.last_id, events.retry), (Some(b"1".to_vec()), Some(Duration::from_millis(250))));
    }
}
