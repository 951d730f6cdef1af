//! Locking every vault that this user can reach, and unlocking their own.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use admin::status::{has_store, store_kind};
use admin::{Home, Terminal, service_sockets};
use anyhow::{Context, Result, ensure};
use protocol::operation::Operation;
use supervisor::connect::Listener;

use crate::first_run::open_or_create_store;
use crate::service::USUAL_SOCKET;

pub struct Locked {
    /// Only a lock of the user's own vault can tell that the calls under way have ended.
    pub have_calls_ended: bool,
}

/// Locks `service` if there is one, or else the vault of the confined run around this process, or else the user's own.
pub fn lock(
    config_dir: Result<PathBuf>,
    service: Option<PathBuf>,
    terminal: &dyn Terminal,
    reason: &str,
) -> Result<Locked> {
    if service.is_some() {
        let door = config_dir.ok().and_then(|directory| Listener::door(&directory));
        return lock_through(&Listener::choose(service, door).context("NOT locked")?, reason);
    }
    let config_dir = config_dir.context("NOT locked")?;
    // Opening restores the directory's modes. With changed modes, a process outside could find a confined run's door.
    let home = Home::open_to_lock(&config_dir).context("NOT locked");
    match Listener::door(&config_dir) {
        Some(door) => lock_through(&door, reason),
        None => lock_own_vault(&home?, terminal, reason),
    }
}

/// From now on a plain `lock` reaches this service too. One that does not serve this user is left out.
pub fn include_service(home: &Home, socket: &Path) -> Result<()> {
    let is_known = service_sockets::sockets(home)?.contains(&std::path::absolute(socket)?);
    if !is_known && Listener::Service(socket.to_owned()).ask::<serde_json::Value>(Operation::Status, None).is_ok() {
        service_sockets::remember(home, socket)?;
    }
    Ok(())
}

/// Returns whether there was a lock to end.
pub fn unlock(home: &Home, terminal: &dyn Terminal) -> Result<bool> {
    // Without a store or a lock there is nothing to end, and no reason to set a store up.
    if admin::lock_on_record(home)?.is_none() && !has_store(home)? {
        return Ok(false);
    }
    open_or_create_store(home, terminal)?.unlock()
}

fn lock_through(listener: &Listener, reason: &str) -> Result<Locked> {
    listener.ask::<serde_json::Value>(Operation::Lock { reason: reason.to_owned() }, None)?;
    Ok(Locked { have_calls_ended: false })
}

/// Also locks the services that this user has given to `install` or `exec`. One failure does not stop the others.
fn lock_own_vault(home: &Home, terminal: &dyn Terminal, reason: &str) -> Result<Locked> {
    let lock = admin::lock(home, reason, "mcp-warden lock");
    let sockets = service_sockets::sockets(home).unwrap_or_else(|error| {
        terminal.warn(&format!("{error:#}"));
        Vec::new()
    });
    let still_open = sockets.iter().filter(|socket| !lock_service(terminal, socket, reason)).count();
    let lock = lock?;
    terminal.warn_of_each(lock.warnings());
    ensure!(still_open == 0, "your own vault is locked, and a service is NOT. Its owner can run `mcp-warden lock`");

    let has_missed_usual_socket = Path::new(USUAL_SOCKET).exists() && !sockets.contains(&USUAL_SOCKET.into());
    let has_locked_nothing_in_use = sockets.is_empty() && matches!(store_kind(home), Ok(None));
    if has_missed_usual_socket || has_locked_nothing_in_use {
        terminal.warn(&format!(
            "this does not reach a service of another user. For that, run `mcp-warden lock --connect {USUAL_SOCKET}`"
        ));
    }
    Ok(Locked { have_calls_ended: lock.have_calls_ended() })
}

/// Returns false if the service may still take calls.
fn lock_service(terminal: &dyn Terminal, socket: &Path, reason: &str) -> bool {
    let Err(error) = lock_through(&Listener::Service(socket.to_owned()), reason) else {
        terminal.tell(&format!("Locked the service at {}. Only its owner can unlock that.", socket.display()));
        return true;
    };
    terminal.warn(&format!("the service at {} is not locked: {error:#}", socket.display()));
    let cause = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    matches!(cause, Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused))
}
