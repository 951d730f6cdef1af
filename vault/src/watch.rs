//! Ending an authorized call when the owner locks or revokes, or its preset expires.
//!
//! A call waits in many places: for a secret, a connection, its turn, the next chunk. Rather than at each of
//! them, the check is made whenever the call is about to go on, so no protocol can forget it.

use std::fs::File;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::audit::Mark;
use crate::catalog::Entry;
use crate::sending;
use crate::standing::Vault;

/// How often a call that waits is woken for the check.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Watch {
    vault: Arc<Vault>,
    /// Where the log stood when the call was authorized.
    authorized_at: Mark,
    /// The call's preset, and its bastions.
    presets: Vec<Arc<Entry>>,
    _sending: Arc<Sending>,
}

/// What `lock` and `revoke` wait for.
struct Sending(Vec<File>);

impl Watch {
    pub fn begin(vault: &Arc<Vault>, authorized_at: Mark, entry: Option<&Arc<Entry>>) -> Result<Self> {
        let presets: Vec<_> = std::iter::successors(entry, |entry| entry.through.as_ref()).cloned().collect();
        let mut files = Vec::new();
        for entry in &presets {
            files.push(sending::begin(&vault.home, entry.preset.name())?);
        }
        if presets.is_empty() {
            files.push(sending::begin(&vault.home, "")?);
        }
        Ok(Self { vault: vault.clone(), authorized_at, presets, _sending: Arc::new(Sending(files)) })
    }

    /// Runs `work`, and drops it as soon as the call may not go on.
    pub async fn guard<T>(self, work: impl Future<Output = T>) -> Result<T> {
        self.guard_until(|| false, work).await
    }

    /// As `guard`, but from the moment that `is_past_recall`, the work runs to its end.
    pub async fn guard_until<T>(self, is_past_recall: impl Fn() -> bool, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        let mut ticks = interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut watch = Some(self);
        poll_fn(|context| {
            watch.take_if(|_| is_past_recall());
            if let Some(watch) = &watch {
                watch.check()?;
                while ticks.poll_tick(context).is_ready() {}
            }
            work.as_mut().poll(context).map(Ok) as Poll<Result<T>>
        })
        .await
    }

    fn check(&self) -> Result<()> {
        const ENDED: &str = "so this call was ended. What was already sent may have taken effect";
        let since = self.vault.log.endings_since(self.authorized_at)?;
        if since.locked {
            bail!("mcp-warden was locked, {ENDED}");
        }
        for entry in &self.presets {
            let name = entry.preset.name();
            if since.withdrawn.iter().any(|withdrawn| withdrawn == name) {
                bail!("the user revoked, denied or removed preset `{name}`, {ENDED}");
            }
            if entry.preset.rules.check_expiry(Timestamp::now()).is_err() {
                bail!("preset `{name}` expired, {ENDED}");
            }
        }
        Ok(())
    }
}

impl Drop for Sending {
    /// The libraries write from tasks of their own. What the call last handed them goes out before this lets go.
    fn drop(&mut self) {
        let files = std::mem::take(&mut self.0);
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            drop(files);
        });
    }
}
