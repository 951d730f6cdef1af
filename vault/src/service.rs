//! The vault as a service for other users, on a Unix socket. Each connection is a session like any other.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::message::Greeting;
use protocol::policy::{Allow, SshRules};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use crate::catalog::Entry;
use crate::owner::{Desk, Started};
use crate::session::{self, Caller};
use crate::standing::Vault;

const SESSIONS_A_USER: usize = 32;
/// Further, brief ones, so that `lock` gets through when the others are taken.
const BRIEF_SESSIONS_A_USER: usize = 4;
const BRIEF: Duration = Duration::from_secs(2);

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
    let new_places = || [SESSIONS_A_USER, BRIEF_SESSIONS_A_USER].map(|count| Arc::new(Semaphore::new(count)));
    let places: HashMap<u32, _> = users.iter().map(|uid| (*uid, new_places())).collect();
    let (mut sessions, (end, ending), mut told_to_end) =
        (JoinSet::new(), watch::channel(()), std::pin::pin!(told_to_end));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted.and_then(|(stream, _)| Ok((stream.peer_cred()?.uid(), stream.into_std()?))),
            Some(_) = sessions.join_next() => continue,
            () = &mut told_to_end => break,
        };
        let Ok((uid, stream)) = accepted else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let take = |places: &Arc<Semaphore>, is_brief| Some((places.clone().try_acquire_owned().ok()?, is_brief));
        let place = places.get(&uid).and_then(|[full, brief]| take(full, false).or_else(|| take(brief, true)));
        let Some((place, is_brief)) = place else {
            let why = if places.contains_key(&uid) { "has too many sessions" } else { "is not allowed" };
            log::warn!("refused a connection from uid {uid}, which {why}");
            let _ = sandbox::descriptors::send_with_byte(&stream, Greeting::Refused as u8, &[]);
            continue;
        };
        let (vault, mut ending) = (vault.clone(), ending.clone());
        sessions.spawn(async move {
            let told_to_end = async move {
                tokio::select! {
                    _ = ending.changed() => {}
                    () = tokio::time::sleep(BRIEF), if is_brief => {}
                }
            };
            let serve =
                async { session::serve(&vault, greet(&vault, &stream, uid, is_brief)?, stream, told_to_end).await };
            serve.await.unwrap_or_else(|error| log::warn!("a session of uid {uid} ended: {error:#}"));
            drop(place);
        });
    }
    drop(end);
    sessions.join_all().await;
    Ok(())
}

/// The sockets for the caller's own desk are made here: it could make one of its own block this process.
fn greet(vault: &Vault, stream: &UnixStream, uid: u32, is_brief: bool) -> Result<Caller> {
    let moves_files =
        |entry: &Arc<Entry>| matches!(entry.preset.rules.allow, Allow::Ssh(SshRules { sftp: Some(_), .. }));
    if is_brief || !vault.catalog.entries.iter().any(moves_files) {
        let greeting = if is_brief { Greeting::Brief } else { Greeting::Welcome };
        sandbox::descriptors::send_with_byte(stream, greeting as u8, &[])?;
        return Ok(Caller { uid: Some(uid), desk: None });
    }
    let (frames, theirs) = UnixStream::pair()?;
    let started = Started::on(frames)?;
    sandbox::descriptors::send_with_byte(stream, Greeting::Welcome as u8, &[theirs.into()])?;
    Ok(Caller { uid: Some(uid), desk: Some(Desk::connect(started)?) })
}
