//! Values that are cached between calls, and dropped within a minute of their last use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use tokio::sync::OnceCell;

pub const LONGEST_UNUSED: Duration = Duration::from_secs(55);

/// A deadline passes when either clock says so: the monotonic one stops during sleep, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub struct Deadline {
    monotonic: Instant,
    wall: SystemTime,
}

pub struct Cache<V>(Mutex<HashMap<String, Slot<V>>>);

struct Slot<V> {
    unused_until: Deadline,
    value: Arc<OnceCell<V>>,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { monotonic: Instant::now() + length, wall: SystemTime::now() + length }
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

impl<V: Clone> Cache<V> {
    /// Calls that ask at once share one `make`. A failure is not cached.
    pub async fn get(&self, key: &str, make: impl Future<Output = Result<V>>) -> Result<V> {
        self.use_slot(key).get_or_try_init(|| make).await.cloned()
    }

    fn use_slot(&self, key: &str) -> Arc<OnceCell<V>> {
        let mut slots = locked(&self.0);
        let value = slots.get(key).map(|slot| slot.value.clone()).unwrap_or_default();
        slots.insert(key.to_owned(), Slot { unused_until: Deadline::after(LONGEST_UNUSED), value: value.clone() });
        value
    }

    pub fn forget_if(&self, key: &str, is_stale: impl Fn(&V) -> bool) {
        let mut slots = locked(&self.0);
        if slots.get(key).and_then(|slot| slot.value.get()).is_some_and(is_stale) {
            slots.remove(key);
        }
    }

    pub fn drop_unused(&self) {
        locked(&self.0).retain(|_, slot| !slot.unused_until.has_passed());
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
