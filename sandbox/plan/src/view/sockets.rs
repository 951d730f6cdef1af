//! The sockets of this machine's services that lie in what a view shows, as a database's does in `/opt`.
//!
//! A read-only mount does not keep a command from connecting, and Landlock does so only from Linux 7.1 on.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use sandbox::writable::resolve;

/// The real paths to hide, for each socket in use that `is_shown` accepts and this user can connect to.
pub fn to_hide(is_shown: impl Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let bound: BTreeSet<&Path> = table.split(|byte| *byte == b'\n').filter_map(path_in).collect();
    let is_open = |real: &PathBuf| {
        real.metadata().is_ok_and(|it| it.file_type().is_socket()) && access(real, AccessFlags::W_OK).is_ok()
    };
    // A cover needs a watch on each directory above it, so a directory that cannot be listed is hidden whole.
    let hidden_for = |real: PathBuf| {
        let shown = real.ancestors().skip(1).take_while(|above| is_shown(above));
        shown.filter(|above| access(*above, AccessFlags::R_OK).is_err()).last().unwrap_or(&real).to_owned()
    };
    let real = bound.into_iter().map(|path| resolve(path).real);
    real.filter(|real| is_shown(real)).filter(is_open).map(hidden_for).collect()
}

/// A line has seven numbers, and then the socket's address if it has one.
fn path_in(line: &[u8]) -> Option<&Path> {
    let start = line.iter().position(|byte| matches!(byte, b'/' | b'@'))?;
    line[..start].ends_with(b" ").then(|| Path::new(OsStr::from_bytes(&line[start..]))).filter(|it| it.is_absolute())
}
