//! The program under `exec` that made a request. Its body comes in chunks, and so does its reply.

use anyhow::Result;
use futures_util::future::BoxFuture;
use redact::{RedactedBytes, RedactedHead};

pub trait Program: Sync {
    /// The next chunk of what the broker had not read ahead. An empty one is the body's end.
    fn next_chunk(&self) -> BoxFuture<'_, Result<Vec<u8>>>;

    fn send_head(&self, head: RedactedHead) -> Result<()>;

    /// Waits while the program is not reading.
    fn send_bytes(&self, bytes: RedactedBytes) -> BoxFuture<'_, Result<()>>;
}
