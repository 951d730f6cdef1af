//! Starting a vault, and opening its sessions.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use protocol::session::{Open, Start};
use sandbox::descriptors::send_with_byte;
use state::home::Home;

/// A vault that fails to start says why on standard error.
pub(crate) const VAULT_ENDED: &str = "the vault could not start, or has ended";

/// What it takes to start a vault for this user.
#[derive(Clone)]
pub struct OwnVault {
    pub home: Home,
    /// What `mcp-warden __vault` runs. A fork calls it directly.
    pub main: fn(&Home) -> Result<()>,
}

pub(crate) struct VaultProcess {
    pub pid: Pid,
    /// From just before the vault read the file.
    pub config_version: Option<ConfigVersion>,
    /// No broker has this socket, so only this process can open a session.
    socket: Mutex<UnixStream>,
}

/// It changes whenever config.toml does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConfigVersion {
    inode: u64,
    changed: (i64, i64),
}

impl ConfigVersion {
    /// `None` if there is no such file.
    pub fn now(home: &Home) -> Option<Self> {
        let file = home.config_file().metadata().ok()?;
        Some(Self { inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

impl VaultProcess {
    /// Quicker than [`Self::spawn`]. Call it only before any thread has started and any secret has been read.
    pub fn fork(vault: &OwnVault, start: &Start) -> Result<Self> {
        let config_version = ConfigVersion::now(&vault.home);
        let (pid, socket) = sandbox::spawn::peer_running(&arguments(&vault.home), || (vault.main)(&vault.home))?;
        Self::started(pid, config_version, socket, start)
    }

    pub fn spawn(home: &Home, start: &Start) -> Result<Self> {
        let config_version = ConfigVersion::now(home);
        let (child, socket) = sandbox::spawn::peer(&arguments(home))?;
        Self::started(Pid::from_raw(child.id().cast_signed()), config_version, socket, start)
    }

    fn started(pid: Pid, config_version: Option<ConfigVersion>, socket: UnixStream, start: &Start) -> Result<Self> {
        channel::blocking::send(&socket, start).ok().context(VAULT_ENDED)?;
        Ok(Self { pid, config_version, socket: Mutex::new(socket) })
    }

    /// Gives the client's end of the session. `attached` are the descriptors that `open` announces.
    pub fn open_session(&self, open: &Open, attached: Vec<OwnedFd>) -> Result<UnixStream> {
        let (for_client, for_vault) = UnixStream::pair()?;
        let descriptors: Vec<OwnedFd> = [for_vault.into()].into_iter().chain(attached).collect();
        let socket = self.socket.lock().expect("a panic ends the process");
        send_with_byte(&*socket, 0, &descriptors).ok().context(VAULT_ENDED)?;
        channel::blocking::send(&*socket, open).ok().context(VAULT_ENDED)?;
        Ok(for_client)
    }

    /// Waits until the vault has put every open call on record, and has ended. That needs its own brokers to have ended.
    pub fn finish(&self) {
        self.open_no_more_sessions();
        sandbox::supervisor::wait_for_peer(self.pid);
    }

    /// The vault then ends the sessions of a listener's callers. The supervisor's own go on.
    pub fn open_no_more_sessions(&self) {
        let _ = self.socket.lock().expect("a panic ends the process").shutdown(std::net::Shutdown::Both);
    }
}

fn arguments(home: &Home) -> [OsString; 3] {
    ["--config-dir".into(), home.dir().into(), "__vault".into()]
}
