//! Flow control for one direction of an exchange, so that a slow reader holds back its own stream and no other.
//!
//! A sender may send while any of the receiver's window is left, so at most one payload goes beyond it.

use anyhow::{Result, ensure};
use protocol::limits::WINDOW_BYTES;
use tokio::sync::watch;

const WINDOW: i64 = WINDOW_BYTES as i64;

/// How much the peer will still take. `None` once the exchange has ended.
pub struct SendWindow(watch::Sender<Option<i64>>);

/// How much the peer may still send.
#[derive(Default)]
pub struct ReceiveWindow {
    is_open: bool,
    left: i64,
    /// What has been consumed since the peer last got an update.
    consumed: usize,
}

impl SendWindow {
    /// Nothing can be sent before the peer's first update.
    pub fn unopened() -> Self {
        Self(watch::Sender::new(Some(0)))
    }

    pub fn open() -> Self {
        Self(watch::Sender::new(Some(WINDOW)))
    }

    pub fn has_room(&self) -> bool {
        self.0.borrow().is_some_and(|left| left > 0)
    }

    /// Fails if the exchange ends first.
    pub async fn wait_for_room(&self) -> Result<()> {
        let is_open = self.0.subscribe().wait_for(|left| left.is_none_or(|left| left > 0)).await?.is_some();
        ensure!(is_open, "the exchange has ended");
        Ok(())
    }

    /// Waits for room, and takes `cost` of it.
    pub async fn reserve(&self, cost: usize) -> Result<()> {
        let cost = i64::try_from(cost)?;
        while !self.has_room() {
            self.wait_for_room().await?;
        }
        self.0.send_modify(|left| *left = left.map(|left| left - cost));
        Ok(())
    }

    /// Takes the peer's update.
    pub fn widen(&self, bytes: usize) -> Result<()> {
        let Some(left) = *self.0.borrow() else { return Ok(()) };
        let widened = left.saturating_add(i64::try_from(bytes)?);
        ensure!(widened <= WINDOW, "the peer acknowledged bytes that were never sent");
        self.0.send_replace(Some(widened));
        Ok(())
    }

    pub fn close(&self) {
        self.0.send_replace(None);
    }
}

impl ReceiveWindow {
    pub fn already_open() -> Self {
        Self { is_open: true, left: WINDOW, consumed: 0 }
    }

    /// Gives the update for the peer, unless the window was open already.
    pub fn open(&mut self) -> Option<usize> {
        if self.is_open {
            return None;
        }
        *self = Self::already_open();
        Some(WINDOW_BYTES)
    }

    /// For a payload that has arrived.
    pub fn admit(&mut self, cost: usize) -> Result<()> {
        ensure!(self.left > 0, "the peer sent a payload for which there was no room");
        self.left -= i64::try_from(cost)?;
        Ok(())
    }

    /// For a payload that its reader has taken.
    pub fn consume(&mut self, cost: usize) {
        self.consumed += cost;
    }

    /// An update for the peer, once enough has been consumed to be worth a frame.
    pub fn take_update(&mut self) -> Option<usize> {
        if self.consumed < WINDOW_BYTES / 4 {
            return None;
        }
        self.left += self.consumed as i64;
        Some(std::mem::take(&mut self.consumed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_may_arrive_before_the_window_opens_or_once_it_is_used_up() {
        let mut window = ReceiveWindow::default();
        assert!(window.admit(1).is_err());
        assert_eq!((window.open(), window.open()), (Some(WINDOW_BYTES), None));
        assert!(window.admit(WINDOW_BYTES - 1).is_ok() && window.admit(WINDOW_BYTES).is_ok());
        assert!(window.admit(1).is_err());
    }

    #[test]
    fn a_peer_cannot_widen_the_window_beyond_what_was_sent() {
        for bytes in [1, usize::MAX / 2, usize::MAX] {
            assert!(SendWindow::open().widen(bytes).is_err());
        }
    }

    #[tokio::test]
    async fn a_reader_that_takes_everything_never_leaves_the_sender_stuck() {
        for cost in [256, 1000, WINDOW_BYTES / 4 - 1, WINDOW_BYTES, 40 * WINDOW_BYTES] {
            let (sending, mut receiving) = (SendWindow::open(), ReceiveWindow::already_open());
            for _ in 0..5 {
                let mut on_their_way = 0;
                while sending.has_room() {
                    sending.reserve(cost).await.unwrap();
                    receiving.admit(cost).unwrap();
                    on_their_way += 1;
                }
                assert!(on_their_way > 0 && (on_their_way - 1) * cost < WINDOW_BYTES, "{cost}");
                for _ in 0..on_their_way {
                    receiving.consume(cost);
                    sending.widen(receiving.take_update().unwrap_or(0)).unwrap();
                }
            }
        }
    }

    #[tokio::test]
    async fn a_sender_that_waits_hears_of_the_end() {
        let window = SendWindow::unopened();
        let (reserved, ()) = tokio::join!(window.reserve(1), async { window.close() });
        assert!(reserved.is_err());
    }
}
