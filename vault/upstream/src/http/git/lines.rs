//! A host's reply in pkt-lines, as it arrives. See gitprotocol-common(5), and gitprotocol-pack(5) for the side band.

use anyhow::{Context, Result};
use protocol::git::{FLUSH, LENGTH_DIGITS, line_length};

#[derive(Default)]
pub(super) struct Lines {
    bytes: Vec<u8>,
    /// How many of them have been taken.
    taken: usize,
}

pub(super) enum Line {
    /// A part of the side band's data.
    Data(Vec<u8>),
    /// The host has given up, with this message.
    Fatal(String),
    /// A line outside the side band.
    Text(String),
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    /// `None` until more has arrived. Progress messages and flushes are skipped.
    pub fn next(&mut self) -> Result<Option<Line>> {
        loop {
            let rest = &self.bytes[self.taken..];
            let Some(digits) = rest.get(..LENGTH_DIGITS) else { return Ok(None) };
            if digits == FLUSH || digits == b"0004" {
                self.taken += LENGTH_DIGITS;
                continue;
            }
            let length = line_length(digits).context("the reply is not in git's protocol")?;
            let Some(contents) = rest.get(LENGTH_DIGITS..length) else { return Ok(None) };
            self.taken += length;
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
            return Ok(Some(match contents {
                [1, data @ ..] => Line::Data(data.to_vec()),
                [2, ..] => continue,
                [3, message @ ..] | [b'E', b'R', b'R', b' ', message @ ..] => Line::Fatal(text(message)),
                _ => Line::Text(text(contents)),
            }));
        }
    }
}
