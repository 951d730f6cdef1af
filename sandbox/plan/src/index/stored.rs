//! The index as a file. It is a cache: a file of another version, or a damaged one, is made anew.
//!
//! After its first line, each directory has six numbers of eight bytes, its path and its entries. JSON would take
//! longer to read than a start may.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::listing::{Directory, Stamp};
use super::time::Time;

/// Another release may find other entries notable.
const FIRST_LINE: &str = concat!("mcp-warden index 1 ", env!("CARGO_PKG_VERSION"), "\n");
const LAST_LINE: &[u8] = b"end\n";
const IS_SETTLED: u64 = 1;
const IS_READABLE: u64 = 2;

/// Runs with other trees have other files, and so do not undo each other's work.
pub(super) fn file_name(trees: &[PathBuf]) -> String {
    let paths: Vec<&[u8]> = trees.iter().map(|tree| tree.as_os_str().as_bytes()).collect();
    let digest = ring::digest::digest(&ring::digest::SHA256, &paths.join(&0));
    format!("index-{}", hex::encode(&digest.as_ref()[..8]))
}

pub(super) fn read(file: &Path) -> Option<Vec<Arc<Directory>>> {
    let bytes = std::fs::read(file).ok()?;
    let mut rest = bytes.strip_prefix(FIRST_LINE.as_bytes())?.strip_suffix(LAST_LINE)?;
    let mut directories = Vec::new();
    while !rest.is_empty() {
        let mut numbers = [0; 6];
        for number in &mut numbers {
            *number = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        }
        let [inode, changed, first_seen, flags, path_bytes, entry_bytes] = numbers;
        directories.push(Arc::new(Directory {
            path: OsStr::from_bytes(rest.split_off(..usize::try_from(path_bytes).ok()?)?).into(),
            packed: rest.split_off(..usize::try_from(entry_bytes).ok()?)?.to_vec(),
            stamp: Stamp { inode, changed: Time(changed.cast_signed()) },
            first_seen: Time(first_seen.cast_signed()),
            is_settled: flags & IS_SETTLED != 0,
            is_readable: flags & IS_READABLE != 0,
        }));
    }
    Some(directories)
}

pub(super) fn write(file: &Path, directories: &[Arc<Directory>]) -> std::io::Result<()> {
    let mut bytes = FIRST_LINE.as_bytes().to_vec();
    for directory in directories {
        let Directory { path, stamp, first_seen, is_settled, is_readable, packed } = &**directory;
        let path = path.as_os_str().as_bytes();
        let flags = (u64::from(*is_settled) * IS_SETTLED) | (u64::from(*is_readable) * IS_READABLE);
        let times = [stamp.changed, *first_seen].map(|time| time.0.cast_unsigned());
        for number in [stamp.inode, times[0], times[1], flags, path.len() as u64, packed.len() as u64] {
            bytes.extend(number.to_le_bytes());
        }
        bytes.extend(path);
        bytes.extend(packed);
    }
    bytes.extend(LAST_LINE);
    replace_file(file, &bytes)
}

/// Another run that reads `file` meanwhile gets the old contents or the new.
pub(crate) fn replace_file(file: &Path, contents: &[u8]) -> std::io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
    new.write_all(contents)?;
    Ok(new.persist(file).map(drop)?)
}
