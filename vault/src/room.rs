//! Bounds on the memory that a session's replies take, however slow its upstreams or its client.

use tokio::sync::{Semaphore, SemaphorePermit, watch};

/// A body this small never waits.
const FREE_BYTES: usize = 64 << 10;
const SHARED_BYTES: usize = 8 << 20;
const UNWRITTEN_BYTES: usize = 2 << 20;

pub(crate) struct Room {
    shared: Semaphore,
    /// Lets one body grow when the shared bytes are gone, so that half-read bodies cannot all wait for each other.
    overdraft: Semaphore,
    /// Bytes of finished replies that the broker has not taken yet.
    unwritten: watch::Sender<usize>,
}

/// One body's part of the room, given back when dropped.
pub(crate) struct Share<'a> {
    room: &'a Room,
    bytes: usize,
    taken: Vec<SemaphorePermit<'a>>,
}

/// Counts a reply as unwritten until it is dropped.
pub(crate) struct Unwritten<'a>(&'a Room, usize);

impl Default for Room {
    fn default() -> Self {
        Self { shared: Semaphore::new(SHARED_BYTES), overdraft: Semaphore::new(1), unwritten: watch::Sender::new(0) }
    }
}

impl Room {
    pub fn share(&self) -> Share<'_> {
        Share { room: self, bytes: FREE_BYTES, taken: Vec::new() }
    }

    pub fn unwritten(&self, bytes: usize) -> Unwritten<'_> {
        self.unwritten.send_modify(|unwritten| *unwritten += bytes);
        Unwritten(self, bytes)
    }

    pub async fn wait_for_client(&self) {
        let _ = self.unwritten.subscribe().wait_for(|unwritten| *unwritten <= UNWRITTEN_BYTES).await;
    }
}

impl Share<'_> {
    /// Waits until the body may be `bytes` long.
    pub async fn grow_to(&mut self, bytes: usize) -> anyhow::Result<()> {
        if bytes > FREE_BYTES {
            self.room.wait_for_client().await;
        }
        if bytes <= self.bytes {
            return Ok(());
        }
        // In steps, or a body that comes byte by byte would keep a permit for each.
        let bytes = bytes.next_multiple_of(FREE_BYTES);
        let (permit, allowed) = tokio::select! {
            biased;
            permit = self.room.shared.acquire_many((bytes - self.bytes).try_into()?) => (permit?, bytes),
            permit = self.room.overdraft.acquire() => (permit?, usize::MAX),
        };
        self.taken.push(permit);
        self.bytes = allowed;
        Ok(())
    }
}

impl Drop for Unwritten<'_> {
    fn drop(&mut self) {
        self.0.unwritten.send_modify(|unwritten| *unwritten -= self.1);
    }
}
