//! Processes that a confined command leaves behind. They could read the terminal, or write after the comparison.

use std::fs;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// A process whose parent ends becomes our child from now on, so none gets out of sight.
pub fn adopt_orphans() -> Result<()> {
    nix::sys::prctl::set_child_subreaper(true).context("cannot adopt the command's processes")
}

/// Kills this thread's confined children except `ours`, and then their children. Returns how many were running.
pub fn kill_orphans(ours: &[Pid]) -> Result<usize> {
    let our_filters = filter_count("thread-self");
    let mut ended = 0;
    loop {
        let listed = fs::read_to_string("/proc/thread-self/children").context("cannot list the command's processes")?;
        let mut children: Vec<Pid> = listed.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect();
        // A child with no more filters than we have was not confined, as a gpg-agent that a secret's command started.
        children.retain(|child| {
            !ours.contains(child) && filter_count(&child.to_string()).is_none_or(|filters| Some(filters) > our_filters)
        });
        if children.is_empty() {
            return Ok(ended);
        }
        // A child's id stays its own until we have waited for it.
        for child in &children {
            kill(*child, Signal::SIGKILL).context("cannot end a process that the command left")?;
        }
        ended += children.into_iter().filter(|child| was_killed(*child)).count();
    }
}

fn was_killed(child: Pid) -> bool {
    loop {
        match waitpid(child, Some(WaitPidFlag::__WALL)) {
            Err(Errno::EINTR) => {}
            status => return matches!(status, Ok(WaitStatus::Signaled(_, Signal::SIGKILL, _))),
        }
    }
}

/// The number of seccomp filters that apply to `process`, which is a name in `/proc`.
fn filter_count(process: &str) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:"))?.trim().parse().ok()
}
