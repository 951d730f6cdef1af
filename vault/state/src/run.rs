//! Runs. One agent may use MCP, `exec` and guarded servers at once, each with a vault of its own, and the log joins them.
//!
//! A run is named after the process at its top: an `exec`, or the client that started `mcp` or `run`. It is for the
//! owner's overview, and nothing is decided by it.

use std::fs;

use crate::activity::{self, RunningSession};
use crate::crypto;
use crate::home::Home;

/// A walk starts over if an ancestor ends during it.
const MOST_WALKS: usize = 16;

/// The run of an ancestor, if a session of that is open. Or else a new one, whose top is `generations` above this
/// process. `None` where the system does not say who started a process.
pub fn find(home: &Home, generations: usize) -> Option<String> {
    let open: Vec<String> = activity::alive::<RunningSession>(home)
        .unwrap_or_default()
        .into_iter()
        .map(|found| found.activity.run)
        .collect();
    let ancestors: Vec<String> = lineage().into_iter().skip(generations).collect();
    ancestors.iter().find(|run| open.contains(run)).or(ancestors.first()).cloned()
}

/// A name for this process and then for each of its ancestors, which no later process gets.
pub(crate) fn lineage() -> Vec<String> {
    let Ok(boot) = fs::read_to_string("/proc/sys/kernel/random/boot_id") else { return Vec::new() };
    let mut names = Vec::new();
    for _ in 0..MOST_WALKS {
        names.clear();
        let mut pid = std::process::id().to_string();
        while let Some((parent, started)) = parent_and_start_of(&pid) {
            names.push(hex::encode(&crypto::digest(&[boot.as_bytes(), pid.as_bytes(), started.as_bytes()])[..6]));
            pid = parent;
        }
        if pid == "0" {
            break;
        }
    }
    names
}

fn parent_and_start_of(pid: &str) -> Option<(String, String)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes before these, in brackets, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    Some(((*fields.get(1)?).to_owned(), (*fields.get(19)?).to_owned()))
}
