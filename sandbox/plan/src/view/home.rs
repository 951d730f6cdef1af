//! The private directories of a project: its home, and those that stand for a tool's directory outside the home.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sandbox::view::Mount;

use super::layout::{Kind, Layout};
use crate::no_follow::Entry;
use crate::project_directory::name_for;

pub const HOME: &str = "home";
pub const OTHER_HOMES: &str = "elsewhere";

pub struct PrivateHome {
    pub layout: Layout,
    pub project_directory: PathBuf,
    /// The real paths at which the home itself appears. The first is that of `HOME`.
    pub home_paths: Vec<PathBuf>,
}

impl PrivateHome {
    /// Each private directory, with where it is kept.
    pub fn directories(&self) -> BTreeMap<PathBuf, PathBuf> {
        let private = self.layout.mounts.iter().filter(|(_, kind)| **kind == Kind::Private);
        private.map(|(inside, _)| (inside.clone(), self.kept_directory(inside))).collect()
    }

    /// Where the entry at `inside` is kept, if it is in a private directory.
    pub fn kept(&self, inside: &Path) -> Option<PathBuf> {
        let directory = self.layout.private_directory_of(inside)?;
        Some(self.kept_directory(directory).iter().chain(inside.strip_prefix(directory).ok()?).collect())
    }

    /// Runs `change` on the entry at `kept`, which [`Self::kept`] gave.
    pub fn change<T>(&self, kept: &Path, change: impl FnOnce(Entry) -> io::Result<T>) -> Result<T> {
        Entry::make_way(&self.project_directory, kept).and_then(change).with_context(|| {
            format!("cannot prepare {}, in the command's private home. Remove it, or make room there", kept.display())
        })
    }

    /// Keeps runs that start together from preparing the same entry at once, until the file is dropped.
    pub fn lock(&self) -> Result<File> {
        let path = self.project_directory.join("home.lock");
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        lock.with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Makes what `mounts` need in the private directories, in the place of whatever an earlier run has left there.
    pub fn make_mount_points(&self, mounts: &[Mount]) -> Result<()> {
        let _lock = self.lock()?;
        for mount in mounts {
            let target = mount.target();
            let Some((directory, name)) = target.parent().and_then(|it| self.kept(it)).zip(target.file_name()) else {
                continue;
            };
            let kept = directory.join(name);
            match mount {
                Mount::Cover(_) => {}
                Mount::Link { leads_to, .. } => self.change(&kept, |entry| entry.make_link(leads_to))?,
                Mount::Bind(bind) if !bind.source.is_dir() => self.change(&kept, |entry| entry.make_file())?,
                _ => drop(self.change(&kept, |entry| entry.make_directory())?),
            }
        }
        Ok(())
    }

    fn kept_directory(&self, inside: &Path) -> PathBuf {
        match self.home_paths.iter().any(|home| home == inside) {
            true => self.project_directory.join(HOME),
            false => self.project_directory.join(OTHER_HOMES).join(name_for(inside)),
        }
    }
}
