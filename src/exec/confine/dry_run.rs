//! `--dry-run`: a plan, for the owner to read.

use std::path::PathBuf;

use protocol::text::visible;

use super::plan::Plan;

pub fn print(plan: &Plan, only_presets: bool) {
    sandbox::environment::end_on_broken_pipe();
    println!("Profile: {}", plan.profile.as_deref().unwrap_or("none"));
    print_section("Can read and write", shown(&plan.grants.write));
    print_section("Can read", shown(&plan.grants.read));
    print_section("Can see the names in", shown(&plan.grants.list));
    print_section("Compared at the end", shown(&plan.watch.paths));
    print_section("Dropped variables", plan.dropped.clone());
    println!("Devices: /dev/null and the like, this terminal, new terminals, /dev/shm without its names");
    let network = if only_presets { "TCP to the proxy's port alone" } else { "open" };
    let sockets =
        if plan.kernel.guards_socket_paths { "its own, and those named above" } else { "none on this kernel" };
    println!("Network: {network}\nUnix sockets: {sockets}");
}

fn shown(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

fn print_section(title: &str, mut lines: Vec<String>) {
    if !lines.is_empty() {
        lines.sort();
        println!("{title}:");
        lines.iter().for_each(|line| println!("  {}", visible(line)));
    }
}
