//! Ending what the command has left running, as the first process of its PID namespace.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const TIME_TO_DIE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(500);

/// Returns once no other process can write any more, with the number of the command's own that were running.
pub(super) fn end_all() -> Result<usize> {
    // A process whose parent is outside the namespace was started by `exec`, and not left by the command.
    let is_the_commands = |process: &&PathBuf| status_field(process, 1).is_some_and(|parent| parent != "0");
    let left = running()?.iter().filter(is_the_commands).count();
    let started = Instant::now();
    // It fails only if there is no other process.
    while kill(Pid::from_raw(-1), Signal::SIGKILL).is_ok() && !running()?.is_empty() {
        ensure!(started.elapsed() < TIME_TO_DIE, "a process that the command left does not end");
        std::thread::sleep(PAUSE);
    }
    Ok(left)
}

/// The directory in `/proc` of each other process that has a thread left.
fn running() -> Result<Vec<PathBuf>> {
    let is_other_process = |name: &str| name.parse::<u32>().is_ok_and(|number| number != 1);
    let has_a_thread = |process: &PathBuf| {
        let mut threads = process.join("task").read_dir().into_iter().flatten().flatten();
        threads.any(|thread| status_field(&thread.path(), 0).is_some_and(|state| state != "Z" && state != "X"))
    };
    let entries = fs::read_dir("/proc")?.flatten();
    let processes = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_other_process));
    Ok(processes.map(|entry| entry.path()).filter(has_a_thread).collect())
}

/// A field of `stat`, counted from the one after the name. The process chooses its name, so that may hold anything.
fn status_field(process: &Path, index: usize) -> Option<String> {
    let status = fs::read(process.join("stat")).ok()?;
    String::from_utf8_lossy(&status).rsplit_once(") ")?.1.split(' ').nth(index).map(str::to_owned)
}
