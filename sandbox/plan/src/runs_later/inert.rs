//! Making a file inert without destroying it.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::no_follow::Entry;

pub const ENDING: &str = ".untrusted";

pub struct SetAside {
    pub to: PathBuf,
    pub was_executable: bool,
}

/// Renames a file that is no link. It also stops being executable, since some hooks run each executable file of a directory.
pub fn set_aside(entry: &Entry) -> io::Result<SetAside> {
    entry.open_up_directory()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let numbered = (2..10).map(|number| entry.with_ending(&format!(".{number}{ENDING}")));
    // The last name also serves where the others would be too long.
    let names = [entry.with_ending(ENDING)].into_iter().chain(numbered).chain([entry.beside(format!("{now}{ENDING}"))]);
    let to = names.flatten().find(Entry::is_free).ok_or(io::ErrorKind::AlreadyExists)?;
    entry.rename(&to)?;

    let mut was_executable = false;
    if let Ok(file) = to.open() {
        let mode = file.metadata()?.permissions().mode();
        was_executable = mode & 0o111 != 0;
        file.set_permissions(Permissions::from_mode(mode & 0o666))?;
    }
    Ok(SetAside { to: to.path().to_owned(), was_executable })
}

/// Whether `path` is as [`set_aside`] leaves a file.
pub fn is_set_aside(path: &Path) -> bool {
    // Directories and links have these bits too.
    let can_run = || path.symlink_metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
    path.as_os_str().as_encoded_bytes().ends_with(ENDING.as_bytes()) && !can_run()
}
