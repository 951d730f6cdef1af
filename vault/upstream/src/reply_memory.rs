//! Bounds on the memory that a session's replies take, however slow its upstreams or its client.

use tokio::sync::{Semaphore, SemaphorePermit, watch};

/// A body this small never waits.
const FREE_BYTES: usize = 64 << 10;
const SHARED_BYTES: usize = 8 << 20;
const UNWRITTEN_BYTES: usize = 2 << 20;

pub struct ReplyMemory {
    shared: Semaphore,
    /// Lets one body grow when the shared bytes are gone, so that half-read bodies cannot all wait for each other.
    overdraft: Semaphore,
    /// Bytes of finished replies that the broker has not taken yet.
    unwritten: watch::Sender<usize>,
}

/// One body's part of the memory, given back when dropped.
pub struct Share<'a> {
    memory: &'a ReplyMemory,
    bytes: usize,
    taken: Vec<SemaphorePermit<'a>>,
}

/// Counts a reply as unwritten until it is dropped.
pub struct Unwritten<'a> {
    memory: &'a ReplyMemory,
    bytes: usize,
}

impl Default for ReplyMemory {
    fn default() -> Self {
        Self { shared: Semaphore::new(SHARED_BYTES), overdraft: Semaphore::new(1), unwritten: watch::Sender::new(0) }
    }
}

impl ReplyMemory {
    pub fn share(&self) -> Share<'_> {
        Share { memory: self, bytes: FREE_BYTES, taken: Vec::new() }
    }

    pub fn unwritten(&self, bytes: usize) -> Unwritten<'_> {
        self.unwritten.send_modify(|unwritten| *unwritten += bytes);
        Unwritten { memory: self, bytes }
    }

    pub async fn wait_for_client(&self) {
        let _ = self.unwritten.subscribe().wait_for(|unwritten| *unwritten <= UNWRITTEN_BYTES).await;
    }
}

impl Share<'_> {
    /// Waits until the body may be `bytes` long.
    pub async fn grow_to(&mut self, bytes: usize) -> anyhow::Result<()> {
        if bytes > FREE_BYTES {
            self.memory.wait_for_client().await;
        }
        if bytes <= self.bytes {
            return Ok(());
        }
        // A share grows in steps. Otherwise a body that comes byte by byte would keep a permit for each byte.
        let bytes = bytes.next_multiple_of(FREE_BYTES);
        let (permit, allowed) = tokio::select! {
            biased;
            permit = self.memory.shared.acquire_many((bytes - self.bytes).try_into()?) => (permit?, bytes),
            permit = self.memory.overdraft.acquire() => (permit?, usize::MAX),
        };
        self.taken.push(permit);
        self.bytes = allowed;
        Ok(())
    }
}

impl Drop for Unwritten<'_> {
    fn drop(&mut self) {
        self.memory.unwritten.send_modify(|unwritten| *unwritten -= self.bytes);
    }
}
