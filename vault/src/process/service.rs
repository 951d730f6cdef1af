//! The vault as a service for other users, on a Unix socket. Each connection is a session like any other.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::message::Greeting;
use sandbox::descriptors::send_with_byte;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::owner::{Desk, DeskSockets};
use crate::process::vault::Vault;
use crate::session::frames;
use crate::session::state::Caller;

const SESSIONS_A_USER: usize = 32;
/// Further, brief ones, so that `lock` gets through when the others are taken.
const BRIEF_SESSIONS_A_USER: usize = 4;
const BRIEF: Duration = Duration::from_secs(2);
/// For a failure to accept, such as a lack of descriptors, to pass.
const PAUSE: Duration = Duration::from_millis(50);

/// How many more sessions one user may open.
struct Quota {
    full: Arc<Semaphore>,
    brief: Arc<Semaphore>,
}

/// A connection that was let in.
struct Admitted {
    stream: UnixStream,
    uid: u32,
    is_brief: bool,
    _counted: OwnedSemaphorePermit,
}

/// Anyone may connect: the kernel then says who it is.
pub(crate) fn bind(path: &Path) -> Result<UnixListener> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
        ensure!(UnixStream::connect(path).is_err(), "another service is listening on {}", path.display());
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) async fn accept(
    vault: &Arc<Vault>,
    listener: UnixListener,
    users: &[u32],
    told_to_end: impl Future<Output = ()>,
) -> Result<()> {
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let quotas: HashMap<u32, Quota> = users.iter().map(|uid| (*uid, Quota::new())).collect();
    let mut sessions = JoinSet::new();
    let (end_sessions, service_ending) = watch::channel(());
    let mut told_to_end = std::pin::pin!(told_to_end);
    loop {
        let accepted = tokio::select! {
            accepted = next_caller(&listener) => accepted,
            Some(_) = sessions.join_next() => continue,
            () = &mut told_to_end => break,
        };
        let Ok((uid, stream)) = accepted else {
            sleep(PAUSE).await;
            continue;
        };
        let Some(admitted) = admit(&quotas, uid, stream) else { continue };
        let serving = admitted.serve(vault.clone(), service_ending.clone());
        sessions.spawn(async move {
            if let Err(error) = serving.await {
                log::warn!("a session of uid {uid} ended: {error:#}");
            }
        });
    }
    drop(end_sessions);
    sessions.join_all().await;
    Ok(())
}

async fn next_caller(listener: &tokio::net::UnixListener) -> Result<(u32, UnixStream)> {
    let (stream, _) = listener.accept().await?;
    Ok((stream.peer_cred()?.uid(), stream.into_std()?))
}

fn admit(quotas: &HashMap<u32, Quota>, uid: u32, stream: UnixStream) -> Option<Admitted> {
    let Some(quota) = quotas.get(&uid) else { return refuse(&stream, uid, "is not allowed") };
    if let Ok(counted) = quota.full.clone().try_acquire_owned() {
        return Some(Admitted { stream, uid, is_brief: false, _counted: counted });
    }
    match quota.brief.clone().try_acquire_owned() {
        Ok(counted) => Some(Admitted { stream, uid, is_brief: true, _counted: counted }),
        Err(_) => refuse(&stream, uid, "has too many sessions"),
    }
}

fn refuse(stream: &UnixStream, uid: u32, why: &str) -> Option<Admitted> {
    log::warn!("refused a connection from uid {uid}, which {why}");
    let _ = send_with_byte(stream, Greeting::Refused as u8, &[]);
    None
}

impl Quota {
    fn new() -> Self {
        Self { full: Arc::new(Semaphore::new(SESSIONS_A_USER)), brief: Arc::new(Semaphore::new(BRIEF_SESSIONS_A_USER)) }
    }
}

impl Admitted {
    async fn serve(self, vault: Arc<Vault>, mut service_ending: watch::Receiver<()>) -> Result<()> {
        let caller = Caller { uid: Some(self.uid), desk: self.greet(&vault)? };
        let told_to_end = async {
            tokio::select! {
                _ = service_ending.changed() => {}
                () = sleep(BRIEF), if self.is_brief => {}
            }
        };
        frames::serve(&vault, caller, self.stream, told_to_end).await
    }

    /// The sockets for the caller's own desk are made here: it could make one of its own block this process.
    fn greet(&self, vault: &Vault) -> Result<Option<Arc<Desk>>> {
        if self.is_brief {
            send_with_byte(&self.stream, Greeting::Brief as u8, &[])?;
            return Ok(None);
        }
        if !vault.catalog().presets.iter().any(|loaded| loaded.preset.rules.allow.list().moves_files()) {
            send_with_byte(&self.stream, Greeting::Welcome as u8, &[])?;
            return Ok(None);
        }
        let (frames, theirs) = UnixStream::pair()?;
        let sockets = DeskSockets::on(frames)?;
        send_with_byte(&self.stream, Greeting::Welcome as u8, &[theirs.into()])?;
        Desk::connect(sockets).map(Some)
    }
}
