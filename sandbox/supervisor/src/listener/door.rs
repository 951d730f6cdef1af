//! The door: the listener by which our own commands, started inside `exec --confine`, reach their run outside.
//!
//! It is a TCP port, since Landlock alone must refuse a command every Unix socket on older kernels. A caller proves that
//! it belongs to the run with a token, from a file that only this run's command can read.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use state::activity::OpenDoor;
use state::crypto;
use subtle::ConstantTimeEq;

use super::callers::{Handler, PAUSE_AFTER_FAILURE, TIME_TO_SPEAK};
use super::deadline::ReadWithin;
use super::quota::Quota;

/// Another address than the proxy's, so that both can have the one port that `--only-presets` leaves.
pub(crate) const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// An ordinary user cannot listen below 1024, so no server of the command's wants this port.
pub(crate) const PORT_IN_NAMESPACES: u16 = 2;
const SESSIONS: usize = 96;
/// With those that have yet to show the token.
const MOST_CONNECTIONS: usize = 128;

/// A door that is bound, and accepts nobody yet.
pub(crate) struct Door {
    listener: TcpListener,
    token: String,
}

struct Shared {
    handler: Handler,
    token: String,
    quota: Quota,
}

impl Door {
    /// Also gives what the command must know to come in. `service` is the socket behind `--connect`.
    pub fn new(listener: TcpListener, service: Option<PathBuf>) -> Result<(Self, OpenDoor)> {
        let token = hex::encode(crypto::random::<32>());
        let open = OpenDoor { address: listener.local_addr()?, token: token.clone(), service };
        Ok((Self { listener, token }, open))
    }

    /// On threads, until the process ends.
    pub fn accept_with(self, handler: Handler) {
        let shared = Arc::new(Shared { handler, token: self.token, quota: Quota::of(SESSIONS) });
        thread::spawn(move || {
            loop {
                let Ok((caller, _)) = self.listener.accept() else {
                    thread::sleep(PAUSE_AFTER_FAILURE);
                    continue;
                };
                if Arc::strong_count(&shared) <= MOST_CONNECTIONS {
                    let shared = shared.clone();
                    // Nothing from inside may end this process, so a thread that cannot start only loses its caller.
                    let _ = thread::Builder::new().spawn(move || shared.serve(caller));
                }
            }
        });
    }
}

impl Shared {
    fn serve(&self, caller: TcpStream) -> Result<()> {
        caller.set_nodelay(true)?;
        // From here on the socket is only read, written and shut down, for which its kind makes no difference.
        let caller = UnixStream::from(OwnedFd::from(caller));
        let mut token = vec![0; self.token.len()];
        ReadWithin::new(&caller, TIME_TO_SPEAK).read_exact(&mut token)?;
        ensure!(bool::from(token.ct_eq(self.token.as_bytes())), "a wrong token");
        let admission = self.quota.admit().context("too many sessions")?;
        self.handler.serve(caller, nix::unistd::geteuid().as_raw(), &admission)
    }
}
