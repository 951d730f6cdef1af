//! A service: a vault for other users, behind a Unix socket. Anyone may connect, and the kernel says who it is.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use protocol::listener::Greeting;
use protocol::session::Start;
use state::home::Home;

use super::callers::{Backend, Handler, PAUSE_AFTER_FAILURE};
use super::quota::Quota;
use super::server_launcher::{Callers, ServerLauncher};
use crate::vault_process::VaultProcess;

const SESSIONS_A_USER: usize = 32;

/// Serves these users until the vault ends. Signals are passed on to the vault.
pub fn serve(home: &Home, socket: &Path, users: &[u32]) -> Result<Infallible> {
    let listener = bind(socket)?;
    let start = Start { serves_other_users: true, top_of_run: None, detaches_from_terminal: false };
    let vault = Arc::new(VaultProcess::spawn(home, &start)?);
    let pid = vault.pid;
    sandbox::harden()?;
    let launcher =
        ServerLauncher { home: home.clone(), environment: std::env::vars_os().collect(), callers: Callers::OtherUsers };
    let handler =
        Arc::new(Handler { backend: Backend::Vault(vault, launcher), only: None, sandbox: None, status: None });
    let quotas = users.iter().map(|uid| (*uid, Quota::of(SESSIONS_A_USER))).collect();
    thread::spawn(move || accept(&listener, &quotas, &handler));
    sandbox::supervisor::wait_for(pid)?.propagate()
}

fn bind(path: &Path) -> Result<UnixListener> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
        ensure!(UnixStream::connect(path).is_err(), "another service is listening on {}", path.display());
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn accept(listener: &UnixListener, quotas: &HashMap<u32, Quota>, handler: &Arc<Handler>) {
    loop {
        let Ok((uid, caller)) = listener.accept().and_then(|(caller, _)| Ok((uid_of(&caller)?, caller))) else {
            thread::sleep(PAUSE_AFTER_FAILURE);
            continue;
        };
        let Some(quota) = quotas.get(&uid) else {
            log::warn!("refused a connection from uid {uid}, which is not allowed");
            let _ = (&caller).write_all(&[Greeting::NotAllowed as u8]);
            continue;
        };
        let Some(admission) = quota.admit() else {
            log::warn!("refused a connection from uid {uid}, which has too many sessions");
            let _ = (&caller).write_all(&[Greeting::TooManySessions as u8]);
            continue;
        };
        let handler = handler.clone();
        // No caller may end this process, so a thread that cannot start only loses its caller.
        let _ = thread::Builder::new().spawn(move || {
            if let Err(error) = handler.serve(caller, uid, &admission) {
                log::warn!("a session of uid {uid} ended: {error:#}");
            }
        });
    }
}

#[cfg(target_os = "linux")]
fn uid_of(caller: &UnixStream) -> std::io::Result<u32> {
    use nix::sys::socket::{getsockopt, sockopt};
    Ok(getsockopt(caller, sockopt::PeerCredentials)?.uid())
}

#[cfg(not(target_os = "linux"))]
fn uid_of(caller: &UnixStream) -> std::io::Result<u32> {
    Ok(nix::unistd::getpeereid(caller)?.0.as_raw())
}
