//! sqlx can only dial for itself, so a tunnel is offered to it as a Unix socket that takes one connection, ours.

use std::path::PathBuf;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use super::Job;
use crate::upstream::dial;

/// Keep it until sqlx has connected.
pub(super) struct Doorway {
    /// From `state/`, the vault's working directory: a socket's whole path could be too long.
    pub directory: PathBuf,
    _removed_on_drop: tempfile::TempDir,
    _waiting: JoinSet<()>,
}

/// `None` if the preset has no `via`.
pub(super) async fn open(job: &Job<'_>, socket_name: &str) -> Result<Option<Doorway>> {
    if job.entry.through.is_none() {
        return Ok(None);
    }
    let mut far = dial(job.permit, job.entry, &job.target.login).await?;
    let temporary = tempfile::Builder::new().prefix("tunnel-").tempdir_in(job.permit.session.vault.home.state(""))?;
    let directory = PathBuf::from(temporary.path().file_name().unwrap_or_default());
    let (listener, mut waiting) = (UnixListener::bind(directory.join(socket_name))?, JoinSet::new());
    waiting.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            if near.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32)) {
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
                return;
            }
        }
    });
    Ok(Some(Doorway { directory, _removed_on_drop: temporary, _waiting: waiting }))
}
