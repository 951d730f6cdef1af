//! Where the user's programs are installed, as far as `PATH` and the command itself show it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sandbox::writable::resolve;

use crate::environment::Environment;
use sandbox::find_program;

/// What a program in `bin` loads from beside it. `share` is left out, since `~/.local/share` holds keys too.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

pub fn installed(command: &OsStr, environment: &Environment) -> Vec<PathBuf> {
    let search = environment.text("PATH").unwrap_or_default();
    let mut paths = Vec::new();
    for directory in std::env::split_paths(search).filter(|directory| directory.is_absolute()) {
        paths.extend(beside(&directory));
        paths.push(directory);
    }
    if let Ok(program) = find_program(&command.to_string_lossy(), Some(search)) {
        paths.extend(of_program(&program));
    }
    if let Ok(ours) = sandbox::binary::path() {
        // A rule on the file alone would not cover the file that an upgrade puts in its place.
        paths.extend(ours.parent().filter(|directory| directory.ends_with("bin")).map(Path::to_owned));
        paths.push(ours);
    }
    paths
}

/// What `program` loads. The paths keep their links, so that each link is checked when the path is granted.
fn of_program(program: &Path) -> Vec<PathBuf> {
    let mut paths = vec![program.to_owned()];
    paths.extend(program.parent().into_iter().flat_map(beside));
    let resolved = resolve(program);
    let is_in_project = |link: &PathBuf| std::env::current_dir().is_ok_and(|project| link.starts_with(project));
    if !resolved.links.iter().any(is_in_project) {
        paths.extend(resolved.real.parent().into_iter().flat_map(beside));
        let packages = resolved.real.ancestors().filter(|ancestor| ancestor.ends_with("node_modules")).last();
        paths.extend(packages.map(Path::to_owned));
    }
    paths
}

fn beside(directory: &Path) -> Vec<PathBuf> {
    match directory.parent() {
        Some(prefix) if directory.ends_with("bin") => BESIDE_BIN.map(|name| prefix.join(name)).into(),
        _ if directory.ends_with("node_modules/.bin") => directory.parent().map(Path::to_owned).into_iter().collect(),
        _ => Vec::new(),
    }
}
