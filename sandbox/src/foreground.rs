//! The terminal's foreground, for a command in a PID namespace.
//!
//! Such a command cannot name the process group of `exec`. A shell inside could then not give the terminal back when it
//! ends, and dash fails over that. So an interactive command gets a group of its own, and `exec` passes the terminal
//! between the two groups as the job is stopped and continued.

use std::io::{self, stdin, stdout};
use std::os::fd::BorrowedFd;

use anyhow::Result;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, killpg, sigaction};
use nix::unistd::{Pid, getpgrp, getpid, setpgid, tcgetpgrp, tcsetpgrp};

/// Whether this process has its terminal to itself. In a pipeline it does not, since a pager may need the terminal.
pub fn is_interactive() -> bool {
    tcgetpgrp(stdin()) == Ok(getpgrp()) && tcgetpgrp(stdout()).is_ok()
}

/// For the command, between fork and exec. It does not allocate.
pub fn take_in_new_group() -> io::Result<()> {
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    Ok(give_to(getpid())?)
}

/// Lets this process write its warnings while the command has the terminal, whatever the terminal's settings.
pub(crate) fn allow_background_output() -> Result<()> {
    // SAFETY: this installs no handler.
    unsafe { nix::sys::signal::signal(Signal::SIGTTOU, SigHandler::SigIgn) }?;
    Ok(())
}

/// Stops this process's own job since the command's `group` has stopped, and continues that group along with the job.
pub(crate) fn follow_stop(group: Pid) -> Result<()> {
    let is_in_foreground = || tcgetpgrp(stdin()) == Ok(getpgrp());
    // After `bg` and then `fg`, the job has the terminal, and the command has stopped only because it lacks it.
    if !is_in_foreground() {
        if tcgetpgrp(stdin()) == Ok(group) {
            give_to(getpgrp())?;
        }
        // Unlike SIGSTOP, this does nothing where no shell could continue the job.
        let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
        // SAFETY: this installs no handler.
        let handler = unsafe { sigaction(Signal::SIGTSTP, &default) }?;
        killpg(getpgrp(), Signal::SIGTSTP)?;
        // SAFETY: this restores the handler that was there.
        unsafe { sigaction(Signal::SIGTSTP, &handler) }?;
    }
    if is_in_foreground() {
        give_to(group)?;
    }
    Ok(killpg(group, Signal::SIGCONT)?)
}

/// To be called once the command's processes have ended. A script that started `exec` may read the terminal next.
pub fn take_back() {
    if let Ok(group) = tcgetpgrp(stdin())
        && group != getpgrp()
        && !has_a_process(group)
    {
        let _ = give_to(getpgrp());
    }
}

fn has_a_process(group: Pid) -> bool {
    killpg(group, None) != Err(nix::errno::Errno::ESRCH)
}

fn give_to(group: Pid) -> nix::Result<()> {
    // A process in the background would be stopped for trying.
    let before = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: standard input is never closed. `stdin()` could allocate.
    let given = tcsetpgrp(unsafe { BorrowedFd::borrow_raw(libc::STDIN_FILENO) }, group);
    before.thread_set_mask().and(given)
}
