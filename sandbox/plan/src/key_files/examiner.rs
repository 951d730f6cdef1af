//! Judging whether a file holds a key.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use detect::KeyPlace;
use zeroize::Zeroizing;

use super::git::Git;
use super::memory::Candidate;
use super::reading::{is_ours, read};
use super::search::is_in_git;
use super::shown::shown;
use crate::keys::{Key, Outcome, Replacer, Text};
use places::key_files::{is_for_tests, is_key_file, is_local_settings, is_swap_file};

const BYTES_IN_A_BATCH: usize = 4 << 20;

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
                    return Err(error).with_context(|| format!("cannot look for keys in {}", shown(&file.path)));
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
                if *is_key_file || is_local_settings(&file.known_as) {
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
        if may_be_fixture && self.git.has_staged_all(&file.path, bytes.len(), &keys) {
            return Ok(None);
        }
        let is_certain = has_stored || (*is_key_file && has_token);
        Ok(Some(Found { file: file.clone(), copy, mode: *mode, keys, is_certain }))
    }
}
