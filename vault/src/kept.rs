//! Secrets and connections, kept between calls and dropped within a minute of their last use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::locked;

pub(crate) const KEPT_UNUSED: Duration = Duration::from_secs(55);

/// Passes when either clock says so: the monotonic one stops during sleep, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Instant, SystemTime);

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self(Instant::now() + length, SystemTime::now() + length)
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.0 || SystemTime::now() >= self.1
    }
}

type Slot<V> = (Deadline, Arc<OnceCell<V>>);

pub(crate) struct Kept<V>(Mutex<HashMap<String, Slot<V>>>);

impl<V: Clone> Kept<V> {
    /// Calls that ask at once share one `make`. A failure is not kept.
    pub async fn get(&self, key: &str, make: impl Future<Output = Result<V>>) -> Result<V> {
        let cell = {
            let mut slots = locked(&self.0);
            let cell = slots.get(key).map(|(_, cell)| cell.clone()).unwrap_or_default();
            slots.insert(key.to_owned(), (Deadline::after(KEPT_UNUSED), cell.clone()));
            cell
        };
        cell.get_or_try_init(|| make).await.cloned()
    }

    pub fn forget(&self, key: &str, is_stale: impl Fn(&V) -> bool) {
        locked(&self.0).retain(|name, (_, cell)| name != key || !cell.get().is_some_and(&is_stale));
    }

    pub fn sweep(&self) {
        locked(&self.0).retain(|_, (deadline, _)| !deadline.has_passed());
    }
}

impl<V> Default for Kept<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
