//! The vault, as the client of one session sees it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use channel::{Receiver, Sender};
use protocol::limits::RESULT_BYTES;
use protocol::message::{Hello, Offer, Payload, StreamFrame, ToBroker, ToVault};
use protocol::session::Client;
use protocol::verdict::{Origin, Verdict};
use tokio::sync::{SetOnce, watch};

use crate::exchange::{Event, Exchange, Exchanges};
use crate::offered::Offered;
use crate::outbox::Outbox;

/// A session that the vault has greeted. Its exchanges get their events only while [`Self::deliver`] runs.
pub struct Session {
    pub vault: Arc<Vault>,
    pub client: Client,
    pub allow_missing_seccomp: bool,
    pub is_confined: bool,
    frames: Receiver<ToBroker>,
}

pub struct Vault {
    exchanges: Exchanges,
    offered: watch::Sender<Arc<Offered>>,
    gone: SetOnce<()>,
}

impl Session {
    /// `None` if the vault could not start. It has then said why on standard error.
    pub async fn greeted(sender: Sender<ToVault>, mut frames: Receiver<ToBroker>) -> Result<Option<Self>> {
        let Some(ToBroker::Hello(hello)) = frames.receive().await? else { return Ok(None) };
        let vault = Arc::new(Vault {
            exchanges: Exchanges::new(Outbox::new(sender)),
            offered: watch::Sender::new(Arc::new(Offered::read(&hello.offer)?)),
            gone: SetOnce::new(),
        });
        let Hello { client, allow_missing_seccomp, is_confined, .. } = hello;
        Ok(Some(Self { vault, client, allow_missing_seccomp, is_confined, frames }))
    }

    /// Hands each of the vault's frames to its exchange, until the vault ends.
    pub async fn deliver(self) {
        self.deliver_pausing(|| async {}).await;
    }

    /// As [`Self::deliver`]. After a large frame it reads no other before `pause` completes. Replies have no window,
    /// and so stay with the vault while the agent's client reads nothing.
    pub async fn deliver_pausing<F: Future<Output = ()>>(mut self, pause: impl Fn() -> F) {
        while self.deliver_next().await.is_ok() {
            if self.frames.last_length() > RESULT_BYTES {
                tokio::select! {
                    () = pause() => {}
                    () = self.frames.hung_up() => {}
                }
            }
        }
        self.vault.exchanges.abandon_all();
        let _ = self.vault.gone.set(());
    }

    async fn deliver_next(&mut self) -> Result<()> {
        let vault = &self.vault;
        let (id, event) = match self.frames.receive().await?.context("the vault has ended")? {
            ToBroker::Hello(_) => bail!("the vault greeted twice"),
            ToBroker::Offer(offer) => return vault.take_offer(&offer),
            ToBroker::Current { id, offer } => vault.take_offer(&offer).map(|()| (id, Event::CaughtUp))?,
            ToBroker::Progress { id, progress } => (id, Event::Progress(progress)),
            ToBroker::Reply { id, reply } => (id, Event::Reply(reply)),
            ToBroker::Stream { id, frame } => match frame {
                StreamFrame::WindowUpdate { bytes } => return vault.exchanges.widen_window(id, bytes),
                StreamFrame::Message(message) => (id, Event::Payload(Payload::Message(message))),
                StreamFrame::Data { length } => {
                    (id, Event::Payload(Payload::Data(self.frames.receive_chunk(length).await?)))
                }
            },
        };
        vault.exchanges.deliver(id, event);
        Ok(())
    }
}

impl Vault {
    /// The rules, as the vault last offered them.
    pub fn offered(&self) -> Arc<Offered> {
        self.offered.borrow().clone()
    }

    pub fn offers(&self) -> watch::Receiver<Arc<Offered>> {
        self.offered.subscribe()
    }

    /// Opens an exchange for a call that is approved, or has the vault record one that is refused.
    pub fn call(&self, verdict: Verdict, origin: Origin) -> Exchange {
        self.exchanges.open(|id| verdict.into_message(id, origin))
    }

    /// Opens a long exchange. The vault gets that even if this process ends next, and so passes on what a local
    /// server writes to its standard error.
    pub async fn connect(&self, entry: &str) -> Exchange {
        let exchange = self.exchanges.open(|id| ToVault::Connect { id, entry: entry.to_owned() });
        self.exchanges.outbox.flush().await;
        exchange
    }

    /// Waits until [`Self::offered`] gives the rules as they are now.
    pub async fn catch_up(&self) {
        self.exchanges.open(|id| ToVault::CatchUp { id }).reply().await;
    }

    /// Tells the vault that nobody is left to wait for an approval.
    pub fn end_input(&self) {
        self.exchanges.outbox.send(&ToVault::InputEnded, Vec::new());
    }

    /// Nothing more is sent. The vault then puts every open call on record, and ends the session.
    pub fn hang_up(&self) {
        self.exchanges.outbox.hang_up();
    }

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    fn take_offer(&self, offer: &Offer) -> Result<()> {
        if offer.version > self.offered().version {
            self.offered.send_replace(Arc::new(Offered::read(offer)?));
        }
        Ok(())
    }
}
