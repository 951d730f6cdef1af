//! A TCP socket of a confined command, which this process connects or opens in the command's place.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use libc::c_int;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{SockaddrStorage, connect};

use crate::linux::command::SocketCall;

const SO_NETNS_COOKIE: c_int = 71;

/// Tells one network namespace from all others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NetworkId(u64);

impl NetworkId {
    pub fn of(socket: &impl AsFd) -> nix::Result<Self> {
        option(socket, SO_NETNS_COOKIE).map(|bytes| Self(u64::from_ne_bytes(bytes)))
    }
}

pub struct CallersSocket(TcpStream);

impl CallersSocket {
    /// `None` unless the call is on a TCP socket of `network`. The command may have made further networks, or have
    /// been given a socket of the machine's.
    pub fn of(call: &SocketCall, network: NetworkId) -> Option<Self> {
        let file = call.take_file()?;
        let number = |name| option(&file, name).map(c_int::from_ne_bytes).ok();
        let is_tcp = matches!(number(libc::SO_DOMAIN)?, libc::AF_INET | libc::AF_INET6)
            && matches!(number(libc::SO_PROTOCOL)?, libc::IPPROTO_TCP | libc::IPPROTO_MPTCP);
        (is_tcp && NetworkId::of(&file) == Ok(network)).then(|| Self(file.into()))
    }

    pub fn is_blocking(&self) -> bool {
        fcntl(&self.0, FcntlArg::F_GETFL).is_ok_and(|flags| flags & OFlag::O_NONBLOCK.bits() == 0)
    }

    /// It does not wait, even for a socket that blocks.
    pub fn connect(&self, to: SocketAddr) -> nix::Result<()> {
        let is_blocking = self.is_blocking();
        let _ = self.0.set_nonblocking(true);
        let result = connect(self.0.as_raw_fd(), &SockaddrStorage::from(to));
        let _ = self.0.set_nonblocking(!is_blocking);
        result
    }

    pub fn listen(&self, backlog: c_int) -> nix::Result<()> {
        // SAFETY: the call takes integers. nix's own refuses a backlog that the kernel would only lower.
        Errno::result(unsafe { libc::listen(self.0.as_raw_fd(), backlog) }).map(drop)
    }

    pub fn local_address(&self) -> Option<SocketAddr> {
        self.0.local_addr().ok()
    }

    /// `None` until the socket is connected.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        self.0.peer_addr().ok()
    }
}

impl AsRawFd for CallersSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

fn option<const BYTES: usize>(socket: &impl AsFd, name: c_int) -> nix::Result<[u8; BYTES]> {
    let (mut value, mut length) = ([0_u8; BYTES], BYTES as libc::socklen_t);
    let socket = socket.as_fd().as_raw_fd();
    // SAFETY: the kernel writes at most `length` bytes, and both places outlive the call.
    let answer =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &raw mut length) };
    Errno::result(answer).map(|_| value)
}
