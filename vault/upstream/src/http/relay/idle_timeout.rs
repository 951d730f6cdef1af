//! A time limit that counts only while nothing moves.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout_at};

use crate::cache::locked;

pub(super) struct IdleTimeout {
    limit: Duration,
    since: Mutex<Instant>,
}

impl IdleTimeout {
    pub fn new(limit: Duration) -> Self {
        Self { limit, since: Mutex::new(Instant::now()) }
    }

    /// Notes that something has moved.
    pub fn restart(&self) {
        *locked(&self.since) = Instant::now();
    }

    /// Counts from now, so a wait for a program that reads slowly does not count as idle.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.restart();
        let mut work = std::pin::pin!(work);
        while self.end() > Instant::now() {
            if let Ok(result) = timeout_at(self.end(), &mut work).await {
                return result;
            }
        }
        bail!(
            "timed out after {} s of silence (the preset's `timeout_seconds`), and the request may have arrived",
            self.limit.as_secs()
        )
    }

    fn end(&self) -> Instant {
        *locked(&self.since) + self.limit
    }
}
