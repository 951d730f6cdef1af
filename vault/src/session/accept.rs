//! Opening the sessions that the supervisor asks for, and ending them.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use protocol::session::Open;
use sandbox::descriptors::receive_with_byte;
use tokio::io::Interest;
use tokio::sync::watch;
use tokio::task::JoinSet;
use upstream::Attachment;

use crate::owner::{Desk, DeskSockets};
use crate::process::vault::Vault;
use crate::session::frames;
use crate::session::state::Session;

/// How far the vault has come towards its end.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Accepting,
    /// No further session can come. The sessions of a listener's callers end, and the supervisor's own go on.
    SupervisorGone,
    ShuttingDown,
}

/// Fails if one of the supervisor's own brokers broke the protocol. A listener's caller ends only its own session.
pub(crate) async fn serve_sessions(
    vault: &Arc<Vault>,
    supervisor: UnixStream,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let stage = watch::Sender::new(Stage::Accepting);
    let mut sessions = JoinSet::new();
    let mut shutdown = pin!(shutdown);
    let (mut outcome, next_stage) = tokio::select! {
        accepted = accept(vault, supervisor, &stage, &mut sessions) => (accepted, Stage::SupervisorGone),
        () = &mut shutdown => (Ok(()), Stage::ShuttingDown),
    };
    stage.send_replace(next_stage);
    loop {
        let is_running = *stage.borrow() != Stage::ShuttingDown;
        tokio::select! {
            ended = sessions.join_next() => match ended {
                Some(served) => outcome = outcome.and(served?),
                None => return outcome,
            },
            () = &mut shutdown, if is_running => drop(stage.send_replace(Stage::ShuttingDown)),
        }
    }
}

async fn accept(
    vault: &Arc<Vault>,
    supervisor: UnixStream,
    stage: &watch::Sender<Stage>,
    sessions: &mut JoinSet<Result<()>>,
) -> Result<()> {
    supervisor.set_nonblocking(true)?;
    let mut supervisor = tokio::net::UnixStream::from_std(supervisor)?;
    loop {
        let received = tokio::select! {
            received = supervisor.async_io(Interest::READABLE, || receive_with_byte(&supervisor)) => received?,
            Some(ended) = sessions.join_next() => {
                ended??;
                continue;
            }
        };
        // If this process has run out of descriptors, some are missing here. Then only this session fails.
        let (Some(_), descriptors) = received else { return Ok(()) };
        let open: Open = channel::receive_unbuffered(&mut supervisor).await?;
        let uid = open.uid;
        let last_stage = if uid.is_some() { Stage::SupervisorGone } else { Stage::ShuttingDown };
        let (vault, mut stage) = (vault.clone(), stage.subscribe());
        sessions.spawn(async move {
            let _caller = if uid.is_some() { Some(vault.callers.read().await) } else { None };
            let until = async { drop(stage.wait_for(|stage| *stage >= last_stage).await) };
            match (serve_session(&vault, open, descriptors, until).await, uid) {
                (Err(error), Some(uid)) => log::warn!("a session of uid {uid} ended: {error:#}"),
                (served, _) => return served,
            }
            Ok(())
        });
    }
}

/// Serves one session until its client ends or breaks the protocol, or `until` completes. Every call is then on record.
pub async fn serve_session(
    vault: &Arc<Vault>,
    mut open: Open,
    descriptors: Vec<OwnedFd>,
    until: impl Future<Output = ()>,
) -> Result<()> {
    let mut descriptors = descriptors.into_iter();
    let mut next_socket = || descriptors.next().map(UnixStream::from).context("too many files are open");
    let socket = next_socket()?;
    let mut own_desk = None;
    if open.has_own_desk {
        own_desk = Some(Desk::connect(DeskSockets::new(next_socket()?, next_socket()?)?)?);
    }
    let attachment = Attachment { descriptors: descriptors.collect(), keys: std::mem::take(&mut open.keys) };
    let session = Session::open(vault, open, own_desk).await;
    frames::serve(session, socket, attachment, until).await
}
