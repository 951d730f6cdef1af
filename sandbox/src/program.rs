//! Finding a program as a shell would.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

/// The absolute path of `command`, looked for in `search` or else in our own `PATH`.
pub fn find_program(command: &str, search: Option<&str>) -> Result<PathBuf> {
    let search = search.map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
    let candidates: Vec<PathBuf> = if command.contains('/') {
        vec![std::path::absolute(command)?]
    } else {
        let directories = std::env::split_paths(&search).filter(|directory| directory.is_absolute());
        directories.map(|directory| directory.join(command)).collect()
    };
    let can_run = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    candidates
        .into_iter()
        .find(|path| can_run(path))
        .with_context(|| format!("there is no program `{command}`, or it is not executable"))
}
