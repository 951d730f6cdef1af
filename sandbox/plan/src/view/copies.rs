//! Putting the owner's settings at their usual paths, without their keys.
//!
//! A file with no key is copied into the private home, where the command's changes last until the owner's file changes.
//! A file with keys has placeholders in its copy, which differ between runs, and runs overlap. So the private home has a
//! link, which in each run leads to that run's own copy.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::stat::SFlag;
use sandbox::view::{Bind, Mount, View};
use sandbox::writable::resolve;
use serde::{Deserialize, Serialize};

use super::home::PrivateHome;
use super::layout::Kind;
use super::settings::Setting;
use crate::keys::{Outcome, Replacer};
use crate::no_follow::Entry;
use crate::run_directory::{RUN_DIRECTORY_INSIDE, RunDirectory};

/// The part of the run's directory that has the copies. The command can write it, as tools do with their settings.
pub const IN_RUN_DIRECTORY: &str = "settings";
const RECORD: &str = "copies.json";
/// How the stamp of a missing file starts.
const NO_FILE: &str = "none";
/// The stamp of a link to a copy without keys. No file has this stamp, so each run makes that copy anew.
const LINKED: &str = "linked";
const ASSETS: [&str; 12] = ["png", "jpg", "jpeg", "gif", "webp", "ico", "pdf", "ttf", "otf", "woff", "woff2", "wav"];
pub const LARGEST_FILE: u64 = 64 << 20;

/// What a lasting copy was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Origin {
    file: String,
    /// Differs whenever the copy would.
    stamp: String,
    /// The version of the stored secrets when the file was last found to hold none.
    checked_with: String,
}

pub struct Copies<'a> {
    pub home: &'a PrivateHome,
    pub replacer: &'a Replacer,
    pub view: &'a mut View,
    pub warnings: Vec<String>,
    /// The files that hold keys, of which none has a placeholder.
    pub with_only_stand_ins: Vec<PathBuf>,
    version_of_store: String,
    run_directory: &'a RunDirectory,
    /// By where each copy is kept. A file that is shown as it is stands for its own copy.
    before: BTreeMap<String, Origin>,
    now: BTreeMap<String, Origin>,
}

impl<'a> Copies<'a> {
    pub fn new(
        home: &'a PrivateHome,
        replacer: &'a Replacer,
        run_directory: &'a RunDirectory,
        view: &'a mut View,
    ) -> Result<Self> {
        let record = fs::read(home.project_directory.join(RECORD)).unwrap_or_default();
        let before: BTreeMap<String, Origin> = serde_json::from_slice(&record).unwrap_or_default();
        Ok(Self {
            home,
            replacer,
            view,
            warnings: Vec::new(),
            with_only_stand_ins: Vec::new(),
            version_of_store: replacer.version_of_store()?,
            run_directory,
            now: before.clone(),
            before,
        })
    }

    /// Removes each copy whose original has gone. Call it first, since another file may now take that copy's place.
    pub fn remove_stale(&mut self) -> Result<()> {
        let is_stale = |origin: &Origin| !Path::new(&origin.file).exists() && !origin.stamp.starts_with(NO_FILE);
        for (kept, _) in self.before.iter().filter(|(_, origin)| is_stale(origin)) {
            if Path::new(kept).starts_with(&self.home.project_directory) {
                self.home.change(kept.as_ref(), |entry| entry.clear())?;
            }
            self.now.remove(kept);
        }
        Ok(())
    }

    pub fn add(&mut self, setting: &Setting) -> Result<()> {
        let (file, layout) = (&setting.file, &self.home.layout);
        let (inside, real) = (layout.inside(file), resolve(file).real);
        let kept = self.home.kept(&inside);
        let is_shown = layout.provider(&real).is_some_and(|(_, kind)| kind != Kind::Private);
        let stamp = stamp_of(file, setting.default.as_ref().map_or("", |(_, line)| line));
        let is_done = match &kept {
            Some(kept) => !is_shown && self.is_checked(kept, &stamp),
            None => is_shown && inside == real && self.is_checked(&real, &stamp),
        };
        if is_done {
            return Ok(());
        }

        let Some(original) = read_with_default(setting) else { return Ok(()) };
        let (contents, is_keyless) = match self.replacer.without_keys(file, &original)? {
            Outcome::Unchanged if !setting.is_for_keys => (Some(original), true),
            Outcome::Copy(copy) => {
                self.with_only_stand_ins.extend((!self.replacer.has_placeholder_in(&copy)).then(|| file.clone()));
                (Some(copy), false)
            }
            Outcome::Absent if is_asset(file) => (Some(original), true),
            Outcome::Unchanged | Outcome::Absent => (None, false),
        };
        let is_program = file.metadata().is_ok_and(|metadata| metadata.mode() & 0o100 != 0);
        if is_shown && !is_keyless {
            let copy = self.write_for_this_run(&real, contents.as_deref().unwrap_or_default(), is_program)?;
            self.view.cover(Bind::read_only(copy, &real));
        }
        match (kept, contents) {
            (Some(kept), Some(contents)) if is_keyless => self.keep(&kept, file, stamp, &contents, is_program),
            (Some(kept), Some(contents)) => {
                self.write_for_this_run(&inside, &contents, is_program)?;
                self.note(&kept, file, LINKED.to_owned());
                let leads_to = Path::new(RUN_DIRECTORY_INSIDE).join(name_in_run_directory(&inside));
                self.home.change(&kept, |entry| entry.make_link(&leads_to))
            }
            (Some(kept), None) => match self.now.remove(&*kept.to_string_lossy()) {
                Some(_) => self.home.change(&kept, |entry| entry.clear()),
                None => Ok(()),
            },
            (None, Some(contents)) if layout.provider(&inside).is_none() => {
                let copy = self.write_for_this_run(&inside, &contents, is_program)?;
                self.view.mounts.push(Mount::Bind(Bind::writable(copy, inside)));
                Ok(())
            }
            (None, _) => {
                if is_shown && is_keyless {
                    self.note(&real, file, stamp);
                }
                Ok(())
            }
        }
    }

    /// Whether the copy at `kept` is there, and neither its original nor the stored secrets have changed.
    pub fn is_checked(&self, kept: &Path, stamp: &str) -> bool {
        let origin = self.now.get(&*kept.to_string_lossy());
        origin.is_some_and(|origin| origin.checked_with == self.version_of_store) && self.is_current(kept, stamp)
    }

    fn is_current(&self, kept: &Path, stamp: &str) -> bool {
        let is_same = self.now.get(&*kept.to_string_lossy()).is_some_and(|origin| origin.stamp == stamp);
        is_same && Entry::at(kept).is_ok_and(|entry| entry.is(SFlag::S_IFREG))
    }

    /// Makes a lasting copy of `file`, unless there is one with this `stamp`.
    pub fn keep(&mut self, kept: &Path, file: &Path, stamp: String, contents: &[u8], is_program: bool) -> Result<()> {
        if !self.is_current(kept, &stamp) {
            self.home.change(kept, |entry| entry.replace(contents, mode_of_copy(is_program), None))?;
        }
        self.note(kept, file, stamp);
        Ok(())
    }

    fn note(&mut self, kept: &Path, file: &Path, stamp: String) {
        let origin = Origin { file: file.to_string_lossy().into(), stamp, checked_with: self.version_of_store.clone() };
        self.now.insert(kept.to_string_lossy().into(), origin);
    }

    /// Returns the warnings.
    pub fn finish(self) -> Result<Vec<String>> {
        if self.now != self.before {
            // It is read and written only under the home's lock. If it is cut short, all is copied again.
            let record = self.home.project_directory.join(RECORD);
            let written = fs::write(&record, serde_json::to_vec(&self.now)?);
            written.with_context(|| format!("cannot write {}", record.display()))?;
        }
        Ok(self.warnings)
    }

    fn write_for_this_run(&self, inside: &Path, contents: &[u8], is_program: bool) -> Result<PathBuf> {
        let copy = self.run_directory.write(name_in_run_directory(inside), contents)?;
        fs::set_permissions(&copy, Permissions::from_mode(mode_of_copy(is_program)))?;
        Ok(copy)
    }
}

/// Some tools refuse a file of keys that others could read.
fn mode_of_copy(is_program: bool) -> u32 {
    if is_program { 0o700 } else { 0o600 }
}

/// Whether `file` is a picture or the like, as a skill may have. Any other file that is no text could be a key.
fn is_asset(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ASSETS.iter().any(|asset| ending.eq_ignore_ascii_case(asset)))
}

/// Tells one state of `file` from another. `added` is what we add to its copy.
pub fn stamp_of(file: &Path, added: &str) -> String {
    let of = |it: Metadata| format!("{} {} {}.{}", it.ino(), it.len(), it.mtime(), it.mtime_nsec());
    // Another version may find a key that this one misses.
    format!("{} {} {added}", file.metadata().map_or(NO_FILE.to_owned(), of), env!("CARGO_PKG_VERSION"))
}

/// `None` for all but a regular file of a sensible size that can be read.
pub fn read(file: &Path) -> Option<Vec<u8>> {
    file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= LARGEST_FILE)?;
    fs::read(file).ok()
}

fn read_with_default(setting: &Setting) -> Option<Vec<u8>> {
    let Some((name, line)) = &setting.default else { return read(&setting.file) };
    let text = textfile::read_lossy(&setting.file).unwrap_or_default();
    let is_set = text.lines().any(|line| line.trim_start().starts_with(name));
    Some(if is_set { text } else { format!("{text}\n{line}") }.into_bytes())
}

fn name_in_run_directory(inside: &Path) -> PathBuf {
    Path::new(IN_RUN_DIRECTORY).join(inside.strip_prefix("/").unwrap_or(inside))
}
