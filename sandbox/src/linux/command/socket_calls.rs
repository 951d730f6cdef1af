//! A confined command's `connect` and `listen`, handed to this process.
//!
//! This is routing, and no guard: a call that gets past it stays in the command's network, which leads nowhere.

use std::fs;
use std::io::IoSliceMut;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use libc::{c_int, c_long, c_uint};
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::{Pid, getpid};

use super::notifications::{next_call, respond, still_waits};
use super::seccomp;

/// The calls of a command and of all that it starts. They end with its last process.
pub struct SocketCalls(pub(super) Arc<OwnedFd>);

/// A call that waits. If it is dropped with no answer, the kernel carries it out.
pub struct SocketCall {
    pub request: SocketRequest,
    listener: Arc<OwnedFd>,
    id: u64,
    thread: Pid,
    descriptor: RawFd,
    result: Option<nix::Result<()>>,
}

#[derive(Clone, Copy)]
pub enum SocketRequest {
    Connect(SocketAddr),
    Listen { backlog: c_int },
}

impl SocketCalls {
    /// The error says why this system cannot hand the calls over.
    pub fn check_available() -> Result<(), &'static str> {
        // SAFETY: the call takes an integer.
        if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0 {
            // A filter cannot be removed, so it is tried on a thread that then ends.
            let trial = std::thread::spawn(|| {
                nix::sys::prctl::set_no_new_privs().ok()?;
                seccomp::install_with_listener(&seccomp::socket_calls().ok()?).ok()
            });
            trial.join().ok().flatten().ok_or("this system keeps seccomp's one listener for itself")?;
        }
        let forbids_tracing = fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.starts_with(b"3"));
        let own_word = 0_u64;
        let can_take = open_process(getpid(), 0).and_then(|own| take_descriptor(&own, own.as_raw_fd())).is_ok();
        if forbids_tracing || !can_take || read_memory(getpid(), (&raw const own_word).addr(), &mut [0]).is_err() {
            return Err("this system lets no process use another's sockets");
        }
        Ok(())
    }
}

impl Iterator for SocketCalls {
    type Item = SocketCall;

    /// A `connect` to anything but an IP address goes on by itself.
    fn next(&mut self) -> Option<SocketCall> {
        loop {
            let call = next_call(&self.0)?;
            let [descriptor, second, third, ..] = call.data.args;
            let thread = Pid::from_raw(call.pid.cast_signed());
            let request = match i64::from(call.data.nr) {
                libc::SYS_listen => Some(SocketRequest::Listen { backlog: second as c_int }),
                _ => read_address(thread, second as usize, third as u32 as usize).map(SocketRequest::Connect),
            };
            let Some(request) = request else {
                respond(&self.0, call.id, None);
                continue;
            };
            let (listener, descriptor) = (self.0.clone(), descriptor as RawFd);
            return Some(SocketCall { request, listener, id: call.id, thread, descriptor, result: None });
        }
    }
}

impl SocketCall {
    /// The very file that the caller has, so its options and its place in an event loop stay as they are.
    pub(in crate::linux) fn take_file(&self) -> Option<OwnedFd> {
        let from = |process, flags| take_descriptor(&open_process(process, flags)?, self.descriptor);
        // Before Linux 6.9 only a process's first thread can be opened, and that thread may have ended.
        let file = process_of(self.thread).and_then(|process| from(process, 0).ok());
        let file = file.or_else(|| from(self.thread, libc::PIDFD_THREAD).ok())?;
        still_waits(&self.listener, self.id).then_some(file)
    }

    pub fn answer(mut self, result: nix::Result<()>) {
        self.result = Some(result);
    }
}

impl Drop for SocketCall {
    fn drop(&mut self) {
        respond(&self.listener, self.id, self.result);
    }
}

fn read_address(thread: Pid, at: usize, length: usize) -> Option<SocketAddr> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let bytes = &mut bytes[..length.min(size_of::<libc::sockaddr_in6>())];
    let read = read_memory(thread, at, bytes).ok()?;
    parse_address(&bytes[..read])
}

/// A `sockaddr_in` or a `sockaddr_in6`.
fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let address = match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET if bytes.len() >= size_of::<libc::sockaddr_in>() => {
            Ipv4Addr::from(*rest.first_chunk::<4>()?).into()
        }
        // Its flow label comes first.
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
}

/// `/proc/PID/mem` would be closed for a program that forbids debuggers. This is open to the namespaces' owner.
fn read_memory(thread: Pid, base: usize, into: &mut [u8]) -> nix::Result<usize> {
    let remote = RemoteIoVec { base, len: into.len() };
    process_vm_readv(thread, &mut [IoSliceMut::new(into)], &[remote])
}

fn process_of(thread: Pid) -> Option<Pid> {
    // The thread's name is in there too, as any bytes. The kernel escapes a line break in it.
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let id = String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    id.map(Pid::from_raw)
}

fn open_process(process: Pid, flags: c_uint) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes integers, and returns a new descriptor.
    unsafe { new_descriptor(libc::syscall(libc::SYS_pidfd_open, process.as_raw(), flags)) }
}

fn take_descriptor(process: &OwnedFd, descriptor: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes integers, and returns a new descriptor.
    unsafe { new_descriptor(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0)) }
}

/// # Safety
/// `answer` must be that of a system call which returns a new descriptor.
unsafe fn new_descriptor(answer: c_long) -> nix::Result<OwnedFd> {
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
    Errno::result(answer).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_ip_address_is_read() {
        let of = |family: c_int, rest: &[u8]| [&(family as u16).to_ne_bytes()[..], &[1, 187], rest].concat();
        let ipv4 = of(libc::AF_INET, &[192, 0, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
        let ipv6 = of(libc::AF_INET6, &[&[9; 4][..], &Ipv6Addr::LOCALHOST.octets()].concat());
        for (whole, expected) in [(ipv4, "192.0.2.1:443"), (ipv6, "[::1]:443")] {
            assert_eq!(parse_address(&whole), expected.parse().ok());
            assert!((0..whole.len()).all(|length| parse_address(&whole[..length]).is_none()));
        }
        assert_eq!(parse_address(&of(libc::AF_UNIX, &[b'a'; 24])), None);
    }
}
