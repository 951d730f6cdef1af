//! Reading files that a confined command could have written, and judging whether each holds a key.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use detect::KeyPlace;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use zeroize::Zeroizing;

use super::git::Git;
use super::memory::Candidate;
use super::replacer::{Key, Outcome, Replacer, Text};
use super::search::is_in_git;
use crate::index::open_directory;
use places::key_files::{is_for_tests, is_key_file, is_swap_file};

/// A larger file with a key file's name is hidden unread.
const LARGEST_KEY_FILE: u64 = 16 << 20;
/// Any other file that is larger is data, or was generated.
const LARGEST_OTHER_FILE: u64 = 256 << 10;
const BYTES_IN_A_BATCH: usize = 4 << 20;
/// Enough to tell most binary files from text.
const FIRST_BYTES: u64 = 1024;

pub(super) struct Examiner {
    pub replacer: Arc<Replacer>,
    pub git: Git,
    /// Files that the owner has named with a flag, which stay as they are.
    pub chosen: BTreeSet<PathBuf>,
}

/// A file that holds a key.
pub(super) struct Found {
    pub file: Candidate,
    /// What the command gets in its place.
    pub copy: Vec<u8>,
    pub mode: u32,
    /// Its keys. For a file that is no text, all of it.
    pub keys: Vec<Zeroizing<Vec<u8>>>,
    /// Whether it holds a stored secret, or a token of a known kind that the command cannot have made itself.
    pub is_certain: bool,
}

struct Contents {
    file: Candidate,
    is_key_file: bool,
    mode: u32,
    bytes: Zeroizing<Vec<u8>>,
}

impl Examiner {
    /// Those of `candidates` that hold a key.
    pub fn examine(&self, candidates: impl IntoIterator<Item = Candidate>) -> Result<Vec<Found>> {
        let (mut found, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
        for file in candidates.into_iter().filter(|file| !self.chosen.contains(&file.path)) {
            let is_key_file = is_key_file(&file.known_as) || is_in_git(&file.path);
            match read(&file.path, is_key_file) {
                Ok(Some((contents, mode))) if !is_swap_file(&file.path) || !is_key_file => {
                    bytes += contents.len();
                    batch.push(Contents { file, is_key_file, mode, bytes: contents });
                }
                Ok(None) => {}
                // The command can change the mode of the owner's files, and change it back.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_ours(&file.path) => {}
                Err(error) if !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::FileTooLarge) => {
                    return Err(error).with_context(|| format!("cannot look for keys in {}", super::shown(&file.path)));
                }
                Ok(Some(_)) | Err(_) => {
                    found.push(Found { file, copy: Vec::new(), mode: 0o600, keys: Vec::new(), is_certain: false });
                }
            }
            if bytes > BYTES_IN_A_BATCH {
                found.extend(self.judge_all(&std::mem::take(&mut batch))?);
                bytes = 0;
            }
        }
        found.extend(self.judge_all(&batch)?);
        Ok(found)
    }

    fn judge_all(&self, batch: &[Contents]) -> Result<Vec<Found>> {
        let texts: Vec<Option<Text>> = batch.iter().map(|contents| Text::of(&contents.bytes)).collect();
        let asked: Vec<&str> = texts.iter().map(|text| text.as_ref().map_or("", |text| &text.text)).collect();
        let mut found = Vec::new();
        for ((contents, text), stored) in batch.iter().zip(&texts).zip(self.replacer.stored_keys_in(&asked)?) {
            found.extend(self.judge(contents, text.as_ref(), stored)?);
        }
        Ok(found)
    }

    fn judge(&self, contents: &Contents, text: Option<&Text>, stored: Vec<Key>) -> Result<Option<Found>> {
        let Contents { file, is_key_file, mode, bytes } = contents;
        let has_stored = !stored.is_empty();
        let (outcome, keys, has_token) = match text {
            Some(text) => {
                let unmistakable = detect::unmistakable_keys_in(&text.text);
                let has_token = unmistakable.len() > detect::private_keys_in(&text.text).len();
                let mut places = stored;
                places.extend(unmistakable.into_iter().map(|range| Key::from(KeyPlace::unnamed(range))));
                if *is_key_file {
                    places.extend(self.replacer.likely_keys_in(&file.known_as, &text.text));
                }
                // The command may have copied them from a covered file.
                places.retain(|key| !self.replacer.has_made(&text.text[key.range.clone()]));
                let keys = places.iter().map(|key| Zeroizing::new(text.text[key.range.clone()].into())).collect();
                (self.replacer.replace(&file.path, text, places)?, keys, has_token)
            }
            None if *is_key_file => (Outcome::Absent, vec![bytes.clone()], false),
            None => return Ok(None),
        };
        let copy = match outcome {
            Outcome::Unchanged => return Ok(None),
            Outcome::Copy(copy) => copy,
            Outcome::Absent => Vec::new(),
        };
        let may_be_fixture = !has_stored && (!is_key_file || is_for_tests(&file.path, self.git.top_of(&file.path)));
        if may_be_fixture && self.git.has_staged_all(&file.path, &keys) {
            return Ok(None);
        }
        let is_certain = has_stored || (*is_key_file && has_token);
        Ok(Some(Found { file: file.clone(), copy, mode: *mode, keys, is_certain }))
    }
}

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
    use nix::errno::Errno::{ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, ENXIO};
    let Some((directory, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    match open_directory(directory).and_then(|directory| openat(&directory, name, flags, Mode::empty())) {
        Ok(opened) => Ok(Some(File::from(opened)).filter(|file| file.metadata().is_ok_and(|found| found.is_file()))),
        Err(ENOENT | ENOTDIR | ELOOP | ENXIO | ENAMETOOLONG) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
