//! Undoing gzip, in pieces whose sizes tell nothing of how well the text compressed.
//!
//! Where a piece ends shows in the chunks that a program gets. So a piece ends only after a fixed number of decoded
//! bytes or where the upstream flushed, and never where a network buffer happened to be full.

use std::io::Write;

use anyhow::{Context, Result};
use flate2::write::MultiGzDecoder;
use hyper::body::Bytes;

const DAMAGED: &str = "the body's gzip is damaged or ended early";
const PIECE_BYTES: usize = 32 << 10;
/// The last four bytes of the empty block with which deflate flushes.
const FLUSH_MARKER: u32 = 0x0000_ffff;

pub(super) struct Gunzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// Input that has not been searched for a flush.
    unsearched: Bytes,
    /// Input up to the next flush, or else up to the end of what has arrived.
    undecoded: Bytes,
    /// The last four bytes that were searched, since a marker can straddle two frames.
    last_bytes: u32,
}

impl Gunzip {
    pub fn new() -> Self {
        let decoder = MultiGzDecoder::new(Vec::new());
        Self { decoder, unsearched: Bytes::new(), undecoded: Bytes::new(), last_bytes: u32::MAX }
    }

    /// May be called only once [`Self::next_piece`] has given `None`.
    pub fn push(&mut self, compressed: Bytes) {
        self.unsearched = compressed;
    }

    /// `None` if more input is needed. Little more than one piece is decoded at a time, so a bomb is stopped as it unfolds.
    pub fn next_piece(&mut self) -> Result<Option<Bytes>> {
        loop {
            let decoded = self.decoder.get_mut();
            let is_at_a_flush = self.undecoded.is_empty() && self.last_bytes == FLUSH_MARKER;
            if decoded.len() >= PIECE_BYTES || (is_at_a_flush && !decoded.is_empty()) {
                let rest = decoded.split_off(decoded.len().min(PIECE_BYTES));
                return Ok(Some(std::mem::replace(decoded, rest).into()));
            }
            if self.undecoded.is_empty() {
                if self.unsearched.is_empty() {
                    return Ok(None);
                }
                self.undecoded = self.take_up_to_a_flush();
            }
            let used = self.decoder.write(&self.undecoded).ok().filter(|used| *used > 0).context(DAMAGED)?;
            self.undecoded = self.undecoded.slice(used..);
            self.decoder.flush().context(DAMAGED)?;
        }
    }

    /// What has been decoded, and is too little for a piece.
    pub fn waiting(&self) -> &[u8] {
        self.decoder.get_ref()
    }

    /// The last piece. Fails unless the input was whole.
    pub fn finish(self) -> Result<Bytes> {
        self.decoder.finish().map(Bytes::from).context(DAMAGED)
    }

    fn take_up_to_a_flush(&mut self) -> Bytes {
        let mut length = 0;
        for byte in &self.unsearched {
            length += 1;
            self.last_bytes = self.last_bytes << 8 | u32::from(*byte);
            if self.last_bytes == FLUSH_MARKER {
                break;
            }
        }
        self.unsearched.split_to(length)
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    fn pieces(compressed: &[u8], frame_bytes: usize) -> Vec<Bytes> {
        let mut gunzip = Gunzip::new();
        let mut pieces = Vec::new();
        for frame in compressed.chunks(frame_bytes) {
            gunzip.push(Bytes::copy_from_slice(frame));
            while let Some(piece) = gunzip.next_piece().unwrap() {
                pieces.push(piece);
            }
        }
        pieces.push(gunzip.finish().unwrap());
        pieces
    }

    #[test]
    fn gzip_that_is_cut_or_damaged_is_an_error_and_a_second_member_is_not() {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(b"text").unwrap();
        let whole = encoder.finish().unwrap();
        assert_eq!(pieces(&whole.repeat(2), 5).concat(), b"texttext");

        let mut wrong_checksum = whole.clone();
        wrong_checksum[whole.len() - 8] ^= 1;
        for compressed in [&whole[..whole.len() - 1], &whole[..12], &wrong_checksum, b"this is plain text"] {
            let mut gunzip = Gunzip::new();
            gunzip.push(Bytes::copy_from_slice(compressed));
            assert!(gunzip.next_piece().and_then(|_| gunzip.finish()).is_err(), "{compressed:?}");
        }
    }

    #[test]
    fn pieces_depend_on_the_text_and_its_flushes_alone() {
        let event = b"data: 1\n\n";
        let long: Vec<u8> = (0..20_000u32).flat_map(|number| format!("{number}\n").into_bytes()).collect();
        for level in [0, 1, 9] {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
            encoder.write_all(event).unwrap();
            encoder.flush().unwrap();
            encoder.write_all(&long).unwrap();
            let compressed = encoder.finish().unwrap();
            for frame_bytes in [1, 7, 4096, compressed.len()] {
                let expected: Vec<&[u8]> = [&event[..]].into_iter().chain(long.chunks(PIECE_BYTES)).collect();
                assert_eq!(pieces(&compressed, frame_bytes), expected, "level {level}, frames of {frame_bytes}");
            }
        }
    }
}
