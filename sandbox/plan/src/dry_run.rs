//! `--dry-run`: a plan, for the owner to read.

use std::path::PathBuf;

use protocol::text::{all_of, visible};

use crate::hosts::{self, HostRules};
use crate::plan::Plan;

pub fn describe(plan: &Plan, dropped: Vec<String>, rules: Option<&HostRules>) -> String {
    let is_in_split_directory = |path: &&PathBuf| plan.exclusions.keys().any(|whole| path.starts_with(whole));
    let mut read = shown(plan.grants.read.iter().filter(|path| !is_in_split_directory(path)));
    read.extend(
        plan.exclusions
            .iter()
            .map(|(whole, excluded)| format!("{}, but not {}", whole.display(), all_of(shown(excluded)))),
    );
    let network = hosts::describe(rules, plan.isolation);
    let sockets = if plan.kernel.is_none_or(|kernel| kernel.guards_socket_paths) {
        "its own, and those named above"
    } else {
        "none on this kernel"
    };
    [
        format!("Profile: {}\n", plan.profile.as_deref().unwrap_or("none")),
        section("Can read and write", shown(&plan.grants.write)),
        section("Can read", read),
        section("Compared at the end", shown(&plan.watch.paths)),
        section("Dropped variables", dropped),
        "Devices: /dev/null and the like, this terminal, new terminals, /dev/shm without its names\n".to_owned(),
        format!("Network: {network}\nUnix sockets: {sockets}\n"),
    ]
    .concat()
}

fn shown<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

fn section(title: &str, mut lines: Vec<String>) -> String {
    lines.sort();
    let indented: String = lines.iter().map(|line| format!("  {}\n", visible(line))).collect();
    if lines.is_empty() { indented } else { format!("{title}:\n{indented}") }
}
