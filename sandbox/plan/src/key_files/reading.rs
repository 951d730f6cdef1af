//! Reading a file that a confined command could have written, or could be replacing at this moment.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use zeroize::Zeroizing;

use crate::no_follow::Entry;

/// A larger file with a key file's name is hidden unread.
const LARGEST_KEY_FILE: u64 = 16 << 20;
/// Any other file that is larger is data, or was generated.
const LARGEST_OTHER_FILE: u64 = 4 << 20;
/// Enough to tell most binary files from text.
const FIRST_BYTES: u64 = 1024;

pub(super) fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.uid() == nix::unistd::geteuid().as_raw())
}

/// The contents and the mode of a regular file, through no link. `None` if there is none, or if it is of no interest.
pub(super) fn read(path: &Path, is_key_file: bool) -> io::Result<Option<(Zeroizing<Vec<u8>>, u32)>> {
    let Some(file) = open(path)? else { return Ok(None) };
    let metadata = file.metadata()?;
    let largest = if is_key_file { LARGEST_KEY_FILE } else { LARGEST_OTHER_FILE };
    if metadata.len() > largest {
        return if is_key_file { Err(ErrorKind::FileTooLarge.into()) } else { Ok(None) };
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or_default() + 1));
    (&file).take(FIRST_BYTES).read_to_end(&mut bytes)?;
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    if !is_key_file && !is_utf16 && bytes.contains(&0) {
        return Ok(None);
    }
    file.take(largest).read_to_end(&mut bytes)?;
    Ok(Some((bytes, metadata.mode() & 0o777)))
}

/// `None` unless a regular file is at `path`, with no link on the way.
pub(super) fn open(path: &Path) -> io::Result<Option<File>> {
    use Errno::{ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, ENXIO};
    match Entry::at(path).and_then(|entry| entry.open()) {
        Ok(file) => Ok(Some(file)),
        Err(error) => match error.raw_os_error().map(Errno::from_raw) {
            // An error that is not the kernel's says that the file is of another kind.
            None | Some(ENOENT | ENOTDIR | ELOOP | ENXIO | ENAMETOOLONG) => Ok(None),
            Some(_) => Err(error),
        },
    }
}
