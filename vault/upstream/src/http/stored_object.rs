//! An object that a store keeps with a `Content-Encoding`. The encoded bytes are the file, so they pass as they are.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use http::header::{ETAG, LAST_MODIFIED};
use http::response::Parts;
use hyper::body::Bytes;
use redact::{Fill, Redactor, StreamRedactor};

use super::body::is_encoded;
use super::gunzip::Gunzip;
use crate::call::Call;

/// S3 and its likes, Google Cloud Storage and Azure Blob Storage send one of these headers with an object.
const HEADERS_OF_A_STORE: [&str; 3] = ["x-amz-request-id", "x-goog-stored-content-encoding", "x-ms-blob-type"];
const MOST_HELD_BYTES: usize = 4 << 20;

/// A store never compresses by itself for a request that asks for no compression, so the length of such a reply was
/// fixed before the agent sent anything. A preset that looks at fields needs the body decoded all the same.
pub(super) fn passes_as_stored(call: &Call<'_>, head: &Parts) -> bool {
    let headers = &head.headers;
    is_encoded(headers)
        && head.status.is_success()
        && headers.contains_key(ETAG)
        && headers.contains_key(LAST_MODIFIED)
        && HEADERS_OF_A_STORE.iter().any(|name| headers.contains_key(*name))
        && !call.target.preset.result.looks_at_fields()
}

/// Holds gzip's bytes back until all the text that they spell has been searched for secrets.
pub(super) struct GzipSearch {
    /// `None` once the bytes have proved not to be gzip, from which no reader gets more text.
    gunzip: Option<Gunzip>,
    search: StreamRedactor,
    decoded_bytes: usize,
    searched_bytes: usize,
    /// Each frame, with the offset in the decoded text at which it ends.
    held: VecDeque<(usize, Bytes)>,
}

impl GzipSearch {
    pub fn new(redactor: Redactor) -> Self {
        let search = StreamRedactor::new(redactor, Fill::SameLength);
        Self { gunzip: Some(Gunzip::new()), search, decoded_bytes: 0, searched_bytes: 0, held: VecDeque::new() }
    }

    /// Takes the next frame, and gives the earlier bytes that may now pass.
    pub async fn push(&mut self, frame: Bytes) -> Result<Vec<u8>> {
        let Some(gunzip) = &mut self.gunzip else { return Ok(frame.into()) };
        gunzip.push(frame.clone());
        let mut is_gzip = true;
        loop {
            match gunzip.next_piece() {
                Ok(Some(piece)) => {
                    self.decoded_bytes += piece.len();
                    self.search.push(&piece);
                    self.searched_bytes += self.search.release().size();
                    // One frame can unfold a thousandfold.
                    tokio::task::yield_now().await;
                }
                Ok(None) => break,
                Err(_) => {
                    is_gzip = false;
                    break;
                }
            }
        }
        self.held.push_back((self.decoded_bytes + gunzip.waiting().len(), frame));
        if !is_gzip {
            return self.finish();
        }
        self.take_searched()
    }

    /// Gives all that is still held.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        if let Some(gunzip) = self.gunzip.take() {
            self.search.push(gunzip.waiting());
        }
        let _ = self.search.finish();
        self.searched_bytes = usize::MAX;
        self.take_searched()
    }

    fn take_searched(&mut self) -> Result<Vec<u8>> {
        ensure!(
            !self.search.has_found(),
            "the object is withheld: it has a key inside its gzip, which cannot be taken out without changing the file"
        );
        let mut passing = Vec::new();
        while let Some((_, frame)) = self.held.pop_front_if(|(text_end, _)| *text_end < self.searched_bytes) {
            passing.extend_from_slice(&frame);
        }
        let held_bytes: usize = self.held.iter().map(|(_, frame)| frame.len()).sum();
        ensure!(held_bytes <= MOST_HELD_BYTES, "the object's gzip goes on and yields nothing");
        Ok(passing)
    }
}
