//! Runs. One agent may use MCP, `exec` and guarded servers at once, each with a vault of its own, and the log joins them.
//!
//! A run is named after the process at its top: an `exec`, or the client that started `mcp` or `run`. It is for the
//! owner's overview, and nothing is decided by it.

use std::fs;

use crate::activity::{self, RunningServer};
use crate::crypto;
use crate::home::Home;

const MOST_ANCESTORS: usize = 32;

/// The run of an ancestor, if a session of that is open. Or else a new one, whose top is `generations` above this
/// process. `None` where the system does not say who started a process.
pub fn find(home: &Home, generations: usize) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let open: Vec<String> =
        activity::alive::<RunningServer>(home).into_iter().filter_map(|found| found.activity.run).collect();
    let mut pid = std::process::id().to_string();
    let mut own = None;
    for generation in 0..MOST_ANCESTORS {
        let Some((parent, started)) = parent_and_start_of(&pid) else { break };
        let run = hex::encode(&crypto::digest(&[boot.as_bytes(), pid.as_bytes(), started.as_bytes()])[..6]);
        if generation >= generations {
            if open.contains(&run) {
                return Some(run);
            }
            own.get_or_insert(run);
        }
        if own.is_some() && open.is_empty() {
            break;
        }
        pid = parent;
    }
    own
}

fn parent_and_start_of(pid: &str) -> Option<(String, String)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes before these, in brackets, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    Some(((*fields.get(1)?).to_owned(), (*fields.get(19)?).to_owned()))
}
