//! What the door tells the command of its sandbox.

use std::sync::Arc;

use plan::key_files::KeyFiles;
use plan::{Isolation, Plan};

use crate::exec::hosts::Hosts;
use crate::sandbox_status::SandboxStatus;

/// More would not fit a message, or the agent's context.
const MOST_COVERED: usize = 50;

/// Gives a function that says how things stand at that moment.
pub fn reporter(
    plan: &Plan,
    key_files: Option<&KeyFiles>,
    hosts: Option<Arc<Hosts>>,
) -> Box<dyn Fn() -> SandboxStatus + Send + Sync> {
    let (isolation, private) = match plan.isolation {
        Isolation::Namespaces => ("namespaces", &["~", "/tmp", "/var/tmp", "/dev/shm"][..]),
        Isolation::Landlock => ("landlock", &[][..]),
    };
    let covered = key_files.map(KeyFiles::covered).unwrap_or_default();
    let at_start = SandboxStatus {
        isolation: isolation.to_owned(),
        writable: plan.writable_in_place().into_iter().map(|path| path.to_string_lossy().into_owned()).collect(),
        private: private.iter().map(ToString::to_string).collect(),
        covered: covered.iter().take(MOST_COVERED).map(|path| path.to_string_lossy().into_owned()).collect(),
        covered_count: covered.len(),
        network: plan::hosts::describe(hosts.as_ref().map(|hosts| &hosts.rules), plan.isolation),
        refused: Vec::new(),
    };
    Box::new(move || SandboxStatus {
        refused: hosts.iter().flat_map(|hosts| hosts.outcomes.refused()).collect(),
        ..at_start.clone()
    })
}
