//! Keeping the proxy's calls within what the vault takes at once. Past that the vault reads no frame, not even a chunk.

use std::sync::Arc;

use protocol::limits::{BYTES_IN_FLIGHT, CALLS_IN_FLIGHT};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Slots {
    call_count: Arc<Semaphore>,
    call_bytes: Arc<Semaphore>,
}

/// One call's part of the limits.
pub struct Slot {
    _count: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            call_count: Arc::new(Semaphore::new(CALLS_IN_FLIGHT)),
            call_bytes: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)),
        }
    }
}

impl Slots {
    /// Whether a call of this size would leave half of the room to others.
    pub fn can_spare(&self, call_bytes: usize) -> bool {
        self.call_bytes.available_permits() >= frame_bytes(call_bytes) + BYTES_IN_FLIGHT / 2
    }

    /// Waits for room for a call of at most this size.
    pub async fn acquire(&self, call_bytes: usize) -> Slot {
        const OPEN: &str = "the semaphores are never closed";
        let count = self.call_count.clone().acquire_owned().await.expect(OPEN);
        let bytes = self.call_bytes.clone().acquire_many_owned(frame_bytes(call_bytes) as u32).await.expect(OPEN);
        Slot { _count: count, bytes }
    }
}

impl Slot {
    pub fn shrink_to(&mut self, call_bytes: usize) {
        drop(self.bytes.split(self.bytes.num_permits().saturating_sub(frame_bytes(call_bytes))));
    }
}

/// More than a call's frame takes, with its base64, its escapes and its names.
fn frame_bytes(call_bytes: usize) -> usize {
    (2 * call_bytes + 4096).min(BYTES_IN_FLIGHT)
}
