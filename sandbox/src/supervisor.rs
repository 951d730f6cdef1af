//! Supervising a child: whoever started this process sees the child's signals, stops and end as ours.

use std::ffi::{c_int, c_void};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::unistd::{Pid, getpid, getsid};

use crate::foreground;

pub(crate) const FORWARDED: [Signal; 10] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];

/// The flag with which `waitpid` leaves other threads' children to those threads.
#[cfg(target_os = "linux")]
const OF_THIS_THREAD: c_int = libc::__WNOTHREAD;
#[cfg(not(target_os = "linux"))]
const OF_THIS_THREAD: c_int = 0;

/// The child's id. It is 0 once the child has ended, when the id may be another process's.
static CHILD: AtomicI32 = AtomicI32::new(0);

/// A bit for each signal that came when there was no child to forward it to.
static EARLY_SIGNALS: AtomicU32 = AtomicU32::new(0);

pub enum Ending {
    Exited(c_int),
    Killed(c_int),
}

/// To be called just before the child starts. Otherwise a signal that comes before [`wait_for`] ends this process.
pub fn catch_signals() -> Result<()> {
    let action = SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty());
    for signal in FORWARDED {
        // SAFETY: the handler makes only calls that are safe in a signal handler.
        let before = unsafe { sigaction(signal, &action) }?;
        // A signal that was ignored must stay ignored in the child, and exec would reset a handler to the default.
        if matches!(before.handler(), SigHandler::SigIgn) {
            // SAFETY: this installs no handler.
            unsafe { sigaction(signal, &before) }?;
        }
    }
    Ok(())
}

/// For a process that was started with `ends_with_us`, to be called before [`wait_for`]. The end of its parent then
/// kills `child` in its place, so that it can still clean up.
#[cfg(target_os = "linux")]
pub fn kill_child_when_parent_ends(child: Pid) -> Result<()> {
    // A signal that is not forwarded, and that has no other use here.
    const PARENT_ENDED: Signal = Signal::SIGPWR;

    extern "C" fn kill_child(_: c_int) {
        let errno = Errno::last_raw();
        let child = CHILD.load(Ordering::SeqCst);
        if child != 0 {
            let _ = kill(Pid::from_raw(child), Signal::SIGKILL);
        }
        Errno::set_raw(errno);
    }

    CHILD.store(child.as_raw(), Ordering::SeqCst);
    let action = SigAction::new(SigHandler::Handler(kill_child), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler makes only calls that are safe in a signal handler.
    unsafe { sigaction(PARENT_ENDED, &action) }?;
    Ok(nix::sys::prctl::set_pdeathsig(PARENT_ENDED)?)
}

/// Only Linux ends a process with its parent.
#[cfg(not(target_os = "linux"))]
pub fn kill_child_when_parent_ends(_: Pid) -> Result<()> {
    Ok(())
}

/// Forwards signals to the child and stops when it stops, until it ends. This thread's other children are reaped meanwhile.
pub fn wait_for(child: Pid) -> Result<Ending> {
    supervise(child, || Ok(raise(Signal::SIGSTOP)?))
}

/// As [`wait_for`], for a child that has called [`foreground::take_in_new_group`].
pub fn wait_for_foreground(child: Pid) -> Result<Ending> {
    foreground::allow_background_output()?;
    supervise(child, || foreground::follow_stop(child))
}

fn supervise(child: Pid, stop_too: impl Fn() -> Result<()>) -> Result<Ending> {
    let child = child.as_raw();
    CHILD.store(child, Ordering::SeqCst);
    let action = SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty());
    for signal in FORWARDED {
        // SAFETY: the handler makes only calls that are safe in a signal handler.
        unsafe { sigaction(signal, &action) }?;
    }
    let early = EARLY_SIGNALS.swap(0, Ordering::SeqCst);
    for signal in FORWARDED.into_iter().filter(|signal| early & (1 << *signal as c_int) != 0) {
        kill(Pid::from_raw(child), signal)?;
    }
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's own `waitpid` fails on a signal that it has no name for.
        match Errno::result(unsafe { libc::waitpid(-1, &raw mut status, libc::WUNTRACED | OF_THIS_THREAD) }) {
            Err(Errno::EINTR) => continue,
            Ok(other) if other != child => continue,
            waited => waited?,
        };
        if libc::WIFSTOPPED(status) {
            // A shell continues the whole job. Whoever sent SIGSTOP continues only the child, and we would stay stopped.
            if libc::WSTOPSIG(status) != libc::SIGSTOP {
                stop_too()?;
            }
            continue;
        }
        CHILD.store(0, Ordering::SeqCst);
        let is_killed = libc::WIFSIGNALED(status);
        return Ok(if is_killed {
            Ending::Killed(libc::WTERMSIG(status))
        } else {
            Ending::Exited(libc::WEXITSTATUS(status))
        });
    }
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let errno = Errno::last_raw();
    let child = CHILD.load(Ordering::SeqCst);
    // SAFETY: the kernel gives a handler of this kind a valid `info`.
    let sender = unsafe { (*info).si_pid() };
    // A terminal signals the child itself, except with SIGHUP, which only a session's leader gets.
    let is_hangup = signal == libc::SIGHUP && getsid(None) == Ok(getpid());
    let is_to_forward = sender != 0 || is_hangup;
    if is_to_forward && child == 0 {
        EARLY_SIGNALS.fetch_or(1 << signal, Ordering::SeqCst);
    } else if is_to_forward && sender != child {
        // SAFETY: `kill` takes any integers.
        unsafe { libc::kill(child, signal) };
    }
    Errno::set_raw(errno);
}

impl Ending {
    /// Ends this process in the same way.
    pub fn propagate(self) -> ! {
        match self {
            Self::Exited(code) => crate::spawn::exit(code),
            Self::Killed(signal) => {
                // SAFETY: this restores the default action, installs no handler, and signals only this thread.
                unsafe {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                crate::spawn::exit(128 + signal)
            }
        }
    }
}

/// Takes one of our own processes out of the terminal's reach, so that Ctrl-C is the command's alone.
pub fn detach_from_terminal() -> Result<Pid> {
    Ok(nix::unistd::setsid()?)
}

/// As [`detach_from_terminal`], for a program that we start.
pub fn in_new_session(command: &mut Command) -> &mut Command {
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) }
}

/// Waits for a child that has no `Child`, such as one that `peer_running` started.
pub fn wait_for_peer(peer: Pid) {
    while nix::sys::wait::waitpid(peer, None) == Err(Errno::EINTR) {}
}
