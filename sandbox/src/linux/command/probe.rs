//! The last check before a command starts: from inside its sandbox, try what must be out of its reach.

use std::ffi::CString;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, SockaddrLike, UnixAddr, connect, socket};
use nix::sys::stat::{Mode, fstat};

use crate::out_of_reach::OutOfReach;

/// Between fork and exec only an error's number gets back to the parent. These numbers are none of the kernel's.
const REACHED_STORE: i32 = 10_001;
const REACHED_BUS: i32 = 10_002;
const REACHED_LOOPBACK: i32 = 10_003;

pub(super) struct Probe {
    /// Each with its inode, since the command's own home may have another file at the same path.
    store: Vec<(CString, u64)>,
    buses: Vec<UnixAddr>,
    /// A listener on the machine's loopback that nobody ever accepts from.
    loopback: Option<(TcpListener, SockaddrIn)>,
}

impl Probe {
    pub fn new(targets: &OutOfReach, has_own_network: bool) -> Result<Self> {
        let mut store = Vec::new();
        for path in &targets.store {
            if let Ok(metadata) = path.metadata() {
                store.push((CString::new(path.as_os_str().as_bytes())?, metadata.ino()));
            }
        }
        let at_paths = targets.bus_paths.iter().flat_map(UnixAddr::new);
        let abstract_ones = targets.abstract_bus_names.iter().flat_map(|name| UnixAddr::new_abstract(name.as_bytes()));
        let mut loopback = None;
        if has_own_network {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr()?.port());
            loopback = Some((listener, address.into()));
        }
        Ok(Self { store, buses: at_paths.chain(abstract_ones).collect(), loopback })
    }

    /// It does not allocate.
    pub fn run(&self) -> io::Result<()> {
        let can_read = |(path, inode): &(CString, u64)| {
            let file = open(path.as_c_str(), OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty());
            file.and_then(fstat).is_ok_and(|status| status.st_ino == *inode)
        };
        let reached = if self.store.iter().any(can_read) {
            REACHED_STORE
        } else if self.buses.iter().any(|bus| can_connect(AddressFamily::Unix, SockFlag::SOCK_NONBLOCK, bus)) {
            REACHED_BUS
        } else if self.loopback.iter().any(|(_, address)| can_connect(AddressFamily::Inet, SockFlag::empty(), address))
        {
            REACHED_LOOPBACK
        } else {
            return Ok(());
        };
        Err(io::Error::from_raw_os_error(reached))
    }
}

/// Puts a failure of [`Probe::run`] into words. Any other error stays as it is.
pub(super) fn explain(error: io::Error) -> io::Error {
    let reached = match error.raw_os_error() {
        Some(REACHED_STORE) => "mcp-warden's store",
        Some(REACHED_BUS) => "the session bus",
        Some(REACHED_LOOPBACK) => "this machine's loopback",
        _ => return error,
    };
    io::Error::other(format!(
        "a probe inside the sandbox reached {reached}, so the sandbox is not safe. `exec --confine --dry-run` lists \
         what it is given"
    ))
}

fn can_connect(family: AddressFamily, flags: SockFlag, address: &dyn SockaddrLike) -> bool {
    let socket = socket(family, SockType::Stream, flags | SockFlag::SOCK_CLOEXEC, None);
    // A listener whose queue is full has been reached too.
    matches!(socket.and_then(|socket| connect(socket.as_raw_fd(), address)), Ok(()) | Err(Errno::EAGAIN))
}

#[cfg(test)]
mod tests {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    use super::*;

    #[test]
    fn outside_a_sandbox_the_probe_reaches_each_target() {
        let name = format!("mcp-warden-probe-{}", std::process::id());
        let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let nothing =
            OutOfReach { store: vec!["/absent".into()], bus_paths: vec!["/absent".into()], ..Default::default() };
        assert!(Probe::new(&nothing, false).unwrap().run().is_ok());
        for (targets, has_own_network, expected) in [
            (OutOfReach { store: vec![std::env::current_exe().unwrap()], ..nothing.clone() }, false, "store"),
            (OutOfReach { abstract_bus_names: vec![name.into()], ..nothing.clone() }, false, "session bus"),
            (nothing.clone(), true, "loopback"),
        ] {
            let failure = explain(Probe::new(&targets, has_own_network).unwrap().run().unwrap_err());
            assert!(failure.to_string().contains(expected), "{failure}");
        }
    }
}
