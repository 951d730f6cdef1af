//! This program's own file, which an upgrade may replace while the program runs.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// Linux's name for the running file, which holds even once the file is deleted.
pub(crate) const RUNNING: &str = "/proc/self/exe";
/// What Linux adds to the path of a deleted file.
const DELETED: &[u8] = b" (deleted)";

/// Where the program is installed. Another version may be there by now.
pub fn path() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    match path.as_os_str().as_bytes().strip_suffix(DELETED) {
        Some(installed) if !path.exists() => Ok(std::ffi::OsStr::from_bytes(installed).into()),
        _ => Ok(path),
    }
}

/// Starts another process of this very version, so that the two agree on every frame.
pub fn command() -> io::Result<Command> {
    let installed = path()?;
    // The installed path is preferred, since `ps` and `top` name a process after the file that it was started from.
    let is_replaced = installed != std::env::current_exe()?;
    let mut command = Command::new(if is_replaced { RUNNING.into() } else { installed.clone() });
    command.arg0(installed);
    Ok(command)
}
