//! Entering the sandbox between fork and exec. Its rules are built beforehand, since nothing may allocate there.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::Result;
use libc::{c_long, c_ulong};
use nix::errno::Errno;
use passfd::FdPassingExt;
use seccompiler::BpfProgram;

use super::{kernel, landlock, seccomp, terminals};
use crate::grants::Grants;

const CAPABILITIES_VERSION: u32 = 0x2008_0522;

#[derive(Clone)]
pub struct Sandbox(Arc<Rules>);

struct Rules {
    ruleset: OwnedFd,
    refusals: BpfProgram,
    terminal_requests: BpfProgram,
}

impl Sandbox {
    pub fn build(grants: &Grants) -> Result<Self> {
        Ok(Self(Arc::new(Rules {
            refusals: seccomp::refusals(kernel::check_kernel()?, grants.network)?,
            terminal_requests: seccomp::terminal_requests()?,
            ruleset: landlock::ruleset(grants)?,
        })))
    }

    /// The program runs under the Landlock rules and the seccomp filter, or not at all.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (ours, theirs) = UnixStream::pair()?;
        let rules = self.0.clone();
        // SAFETY: between fork and exec the closure makes system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(move || rules.enter(&theirs)) }.spawn()?;
        // The closure holds the child's end of the pair, which would keep us waiting for a listener that never comes.
        drop(command);
        if let Some(listener) = crate::descriptors::receive_with_byte(&ours)?.1.pop() {
            std::thread::Builder::new().spawn(move || terminals::supervise(&listener))?;
        }
        Ok(child)
    }
}

impl Rules {
    fn enter(&self, parent: &UnixStream) -> io::Result<()> {
        nix::sys::prctl::set_no_new_privs()?;
        drop_capabilities()?;
        // SAFETY: the call takes integers. An inherited descriptor could be a key file, or a connection to an agent.
        Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })?;
        // SAFETY: the call takes integers.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) })?;
        install(&self.refusals, 0)?;
        // A process can have one seccomp listener. Where a container has taken it, no new terminal can be opened.
        if let Ok(listener) = install(&self.terminal_requests, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER) {
            parent.send_fd(listener as i32)?;
        }
        Ok(())
    }
}

/// With no new privileges, not even root gets capabilities back at exec.
fn drop_capabilities() -> io::Result<()> {
    let (this_thread, empty_sets) = ([CAPABILITIES_VERSION, 0], [0_u32; 6]);
    // SAFETY: both arrays have the layout that the kernel reads for this version, and outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, this_thread.as_ptr(), empty_sets.as_ptr()) })?;
    Ok(())
}

fn install(filter: &BpfProgram, flags: c_ulong) -> io::Result<c_long> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: seccompiler's instructions have the kernel's layout, and the kernel only reads them, during the call.
    let answer = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    Ok(Errno::result(answer)?)
}
