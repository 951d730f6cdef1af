//! sqlx can only dial for itself, so a tunnel is offered to it as a Unix socket that takes one connection, ours.

use std::path::PathBuf;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use super::job::Job;

/// Keep it until sqlx has connected.
pub(super) struct TunnelSocket {
    /// From the vault's working directory: a socket's whole path could be too long.
    pub directory: PathBuf,
    _removed_on_drop: tempfile::TempDir,
    _waiting: JoinSet<()>,
}

/// `None` if the preset has no `via`.
pub(super) async fn open(job: &Job<'_>, socket_name: &str) -> Result<Option<TunnelSocket>> {
    if job.call.target.bastion.is_none() {
        return Ok(None);
    }
    let mut far = job.dial().await?;
    let temporary = tempfile::Builder::new().prefix("tunnel-").tempdir_in(job.call.scratch_directory)?;
    let directory = PathBuf::from(temporary.path().file_name().unwrap_or_default());
    let listener = UnixListener::bind(directory.join(socket_name))?;
    let mut waiting = JoinSet::new();
    waiting.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            if near.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32)) {
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
                return;
            }
        }
    });
    Ok(Some(TunnelSocket { directory, _removed_on_drop: temporary, _waiting: waiting }))
}
