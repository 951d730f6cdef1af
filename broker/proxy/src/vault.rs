//! The proxy's end of the socket to the vault.

use std::sync::Arc;

use anyhow::Result;
use calls::Calls;
use channel::{Receiver, Sender};
use policy::Rules;
use protocol::limits::{BYTES_IN_FLIGHT, CALLS_IN_FLIGHT};
use protocol::message::{Offer, ToBroker, ToVault};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

pub struct Vault {
    pub calls: Calls,
    offered: watch::Sender<Arc<Offered>>,
    call_count: Arc<Semaphore>,
    call_bytes: Arc<Semaphore>,
}

/// The presets' rules, as the vault last offered them.
pub struct Offered {
    pub version: u64,
    presets: Vec<Rules>,
}

/// One call's part of what the vault takes at once. Past that it reads no frame, not even a running call's chunk.
pub struct Slot {
    _count: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
}

impl Vault {
    pub fn new(sender: Sender<ToVault>, offer: &Offer) -> Result<Self> {
        Ok(Self {
            calls: Calls::new(sender),
            offered: watch::Sender::new(Offered::read(offer)?),
            call_count: Arc::new(Semaphore::new(CALLS_IN_FLIGHT)),
            call_bytes: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)),
        })
    }

    pub fn offered(&self) -> Arc<Offered> {
        self.offered.borrow().clone()
    }

    /// Whether a call of this size would leave half of the room to others.
    pub fn can_spare(&self, call_bytes: usize) -> bool {
        self.call_bytes.available_permits() >= frame_bytes(call_bytes) + BYTES_IN_FLIGHT / 2
    }

    /// Waits for room for a call of at most this size.
    pub async fn slot(&self, call_bytes: usize) -> Slot {
        const OPEN: &str = "the semaphores are never closed";
        let count = self.call_count.clone().acquire_owned().await.expect(OPEN);
        let bytes = self.call_bytes.clone().acquire_many_owned(frame_bytes(call_bytes) as u32).await.expect(OPEN);
        Slot { _count: count, bytes }
    }

    /// Hands each of the vault's messages to its call, until the vault ends.
    pub async fn deliver(self: Arc<Self>, mut frames: Receiver<ToBroker>) {
        while self.calls.deliver_next(&mut frames, |offer| self.take_up(offer)).await.is_ok() {}
        self.calls.abandon_all();
    }

    fn take_up(&self, offer: &Offer) -> Result<()> {
        if offer.version > self.offered().version {
            self.offered.send_replace(Offered::read(offer)?);
        }
        Ok(())
    }
}

impl Offered {
    fn read(offer: &Offer) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { version: offer.version, presets: serde_json::from_str(offer.presets.get())? }))
    }

    pub fn rules_of(&self, preset: &str) -> Option<&Rules> {
        self.presets.iter().find(|rules| rules.name == preset)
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
