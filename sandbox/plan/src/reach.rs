//! What the command can read and write, gathered one grant at a time. Every grant is checked here.
//!
//! Landlock has no rule that denies. So a grant that somebody asked for is refused if it holds a protected path, and
//! one of our own is cut into the pieces around that path.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use sandbox::writable::{Resolved, Writable, is_within, resolve};
use sandbox::{Grants, Network};

use crate::protected::{Access, Place, Protected};

pub struct Reach {
    protected: Protected,
    real_home: PathBuf,
    read: Vec<PathBuf>,
    list: Vec<PathBuf>,
    pub writable: Writable,
    /// Each directory that was cut into pieces, with the protected paths in it.
    pub cut_out: BTreeMap<PathBuf, Vec<PathBuf>>,
}

impl Reach {
    pub fn new(protected: Protected, user_home: &Path) -> Self {
        let real_home = resolve(user_home).real;
        Self {
            protected,
            real_home,
            read: Vec::new(),
            list: Vec::new(),
            writable: Writable::default(),
            cut_out: BTreeMap::new(),
        }
    }

    /// Give what is written before what is read.
    pub fn grant(&mut self, path: &Path, access: Access) -> Result<()> {
        let real = self.check(path, access)?;
        match access {
            Access::Read => self.add_readable(real),
            // A socket needs a rule of its own, wherever it is.
            Access::Write if self.writable.contains(&real) && !is_socket(&real) => {}
            Access::Write => self.writable.0.push(real),
        }
        Ok(())
    }

    /// Where `path` leads, if that may be granted. The error is the reason alone.
    pub fn check(&self, path: &Path, access: Access) -> Result<PathBuf> {
        let real = self.follow(path)?;
        ensure!(real != self.real_home, "it is your home directory, which holds your keys and start-up files");
        if let Some(Place { path, reason, .. }) = self.protected.around(&real, access) {
            bail!("{} {reason}", path.display());
        }
        if let Some(Place { path, reason, .. }) = self.protected.below(&real, access).next() {
            bail!("it contains {}, which {reason}", path.display());
        }
        Ok(real)
    }

    /// As much of `path` as is safe to read, which may be nothing.
    pub fn read_around_protected(&mut self, path: &Path) {
        if path.exists()
            && let Ok(real) = self.follow(path)
            && !self.real_home.starts_with(&real)
        {
            self.add_pieces(real);
        }
    }

    fn add_pieces(&mut self, real: PathBuf) {
        if self.can_read(&real) || self.protected.around(&real, Access::Read).is_some() {
            return;
        }
        // A piece's rule is lost when its file is replaced, so nothing is cut out that is empty, or closed to this user.
        let is_open = |path: &PathBuf| {
            access(path, AccessFlags::R_OK).is_ok()
                && !(path.starts_with("/etc") && path.read_dir().is_ok_and(|it| it.count() == 0))
        };
        let open: Vec<PathBuf> =
            self.protected.below(&real, Access::Read).map(|place| place.path.clone()).filter(is_open).collect();
        if open.is_empty() {
            return self.read.push(real);
        }
        if !self.cut_out.keys().any(|above| real.starts_with(above)) {
            self.cut_out.insert(real.clone(), open);
        }
        // A link's target has a rule of its own, or none.
        for entry in real.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.add_pieces(entry.path());
            }
        }
        self.list.push(real);
    }

    /// For a settings file that was read and holds no key, although such a file may.
    pub fn read_checked_file(&mut self, file: &Path) {
        if let Ok(real) = self.follow(file) {
            self.add_readable(real);
        }
    }

    /// Whether a settings file is what its name says, and no way into a place that holds keys.
    pub fn is_settings_file(&self, file: &Path) -> bool {
        let is_itself = |place: &Place| place.path == file;
        self.follow(file)
            .is_ok_and(|real| real.is_file() && self.protected.around(&real, Access::Read).is_none_or(is_itself))
    }

    /// An earlier run could have left a link in the project, for this one to be granted its target.
    fn follow(&self, path: &Path) -> Result<PathBuf> {
        let Resolved { real, links } = resolve(path);
        match links.iter().find(|link| self.writable.contains(link)) {
            Some(link) if !self.writable.contains(&real) => bail!(
                "{} is a link that a confined command could have made. If you mean {}, name that",
                link.display(),
                real.display()
            ),
            _ => Ok(real),
        }
    }

    fn add_readable(&mut self, real: PathBuf) {
        if !self.can_read(&real) {
            self.read.push(real);
        }
    }

    pub fn can_read(&self, real: &Path) -> bool {
        self.writable.contains(real) || self.read.iter().any(|place| is_within(real, place))
    }

    pub fn into_grants(self) -> Grants {
        let sockets = self.writable.0.iter().filter(|path| is_socket(path)).cloned().collect();
        Grants { read: self.read, list: self.list, write: self.writable.0, sockets, network: Network::Open }
    }
}

fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}
