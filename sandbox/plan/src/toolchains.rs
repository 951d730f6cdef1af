//! Where the user's programs are installed, as far as `PATH` and the command itself show it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sandbox::writable::resolve;

use crate::environment::Environment;
use crate::files::find_program;

/// What a program in `bin` loads from beside it. `share` is not here: `~/.local/share` holds everything.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

pub fn installed(command: &OsStr, environment: &Environment) -> Vec<PathBuf> {
    let search = environment.text("PATH").unwrap_or_default();
    let mut places = Vec::new();
    for directory in std::env::split_paths(search).filter(|directory| directory.is_absolute()) {
        places.extend(beside(&directory));
        places.push(directory);
    }
    if let Ok(program) = find_program(&command.to_string_lossy(), Some(search)) {
        places.extend(of_program(&program));
    }
    if let Ok(ours) = sandbox::binary::path() {
        // A rule on the file alone would not cover the file that an upgrade puts in its place.
        places.extend(ours.parent().filter(|directory| directory.ends_with("bin")).map(Path::to_owned));
        places.push(ours);
    }
    places
}

/// Paths that keep the links on the way to it, so that each is checked.
fn of_program(program: &Path) -> Vec<PathBuf> {
    let mut places = vec![program.to_owned()];
    places.extend(program.parent().into_iter().flat_map(beside));
    let resolved = resolve(program);
    let is_planted = |link: &PathBuf| std::env::current_dir().is_ok_and(|project| link.starts_with(project));
    if !resolved.links.iter().any(is_planted) {
        places.extend(resolved.real.parent().into_iter().flat_map(beside));
        let packages = resolved.real.ancestors().filter(|ancestor| ancestor.ends_with("node_modules")).last();
        places.extend(packages.map(Path::to_owned));
    }
    places
}

fn beside(directory: &Path) -> Vec<PathBuf> {
    match directory.parent() {
        Some(prefix) if directory.ends_with("bin") => BESIDE_BIN.map(|name| prefix.join(name)).into(),
        _ if directory.ends_with("node_modules/.bin") => directory.parent().map(Path::to_owned).into_iter().collect(),
        _ => Vec::new(),
    }
}
