//! The front end for the calls that `exec --connect` makes about its sandbox. A service trusts that `exec` no more than
//! an agent, so each call is parsed here and written anew.

use std::os::unix::net::UnixStream;

use anyhow::{Result, ensure};
use channel::{Receiver, Sender};
use client::{Event, Exchange, Session};
use protocol::limits::CALLS_IN_FLIGHT;
use protocol::message::{Hello, Offer, ToBroker, ToVault};
use protocol::verdict::{Origin, Verdict};
use tokio::task::JoinSet;

pub(crate) struct SandboxRelay {
    to_exec: Sender<ToBroker>,
    from_exec: Receiver<ToVault>,
}

impl SandboxRelay {
    pub fn open(socket: UnixStream) -> Result<Self> {
        let (to_exec, from_exec) = channel::open(socket)?;
        Ok(Self { to_exec, from_exec })
    }

    /// Serves until `exec` or the vault ends. Returns the exit code.
    pub async fn serve(mut self, session: Session) -> Result<i32> {
        let (vault, client) = (session.vault.clone(), session.client.clone());
        let hello =
            Hello { client: client.clone(), offer: Offer::empty(), allow_missing_seccomp: false, is_confined: false };
        self.to_exec.send(&ToBroker::Hello(hello))?;
        let relaying = async {
            let mut calls = JoinSet::new();
            while let Some(ToVault::Call(call)) = self.from_exec.receive().await? {
                while calls.try_join_next().is_some() {}
                ensure!(client.may_ask_for(&call.operation), "that call is not about a sandbox");
                ensure!(calls.len() < CALLS_IN_FLIGHT, "too many calls are in flight");
                let exchange = vault.call(Verdict::Approved(call.operation), Origin::client(call.client));
                calls.spawn(pass_back(call.id, exchange, self.to_exec.clone()));
            }
            Ok(0)
        };
        tokio::select! {
            code = relaying => code,
            () = session.deliver() => Ok(1),
        }
    }
}

async fn pass_back(id: u64, mut exchange: Exchange, to_exec: Sender<ToBroker>) -> Result<()> {
    while let Some(event) = exchange.next().await {
        let frame = match event {
            Event::Progress(progress) => ToBroker::Progress { id, progress },
            Event::Reply(reply) => ToBroker::Reply { id, reply },
            Event::Payload(_) | Event::CaughtUp => continue,
        };
        to_exec.send(&frame)?.wait().await;
    }
    Ok(())
}
