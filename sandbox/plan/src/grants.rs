//! Collecting what the command can read and write, one grant at a time. Every grant is checked here.
//!
//! A grant that somebody asked for is refused if it contains a protected path. In a default grant a view covers such a
//! path. Landlock has no rule that denies, so for Landlock alone that grant is split into the entries around the path.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use sandbox::writable::{Resolved, resolve};
use sandbox::{Grants, Network};

use crate::protected::{Access, Protected, ProtectedPath};

/// Each directory that is readable except for some paths in it, with those paths.
pub type Exclusions = BTreeMap<PathBuf, Vec<PathBuf>>;

pub struct GrantBuilder {
    protected: Protected,
    real_home: PathBuf,
    grants: Grants,
    exclusions: Exclusions,
    /// Each grant that somebody asked for, as it was spelled and by its real path.
    asked: Vec<(PathBuf, PathBuf, Access)>,
}

impl GrantBuilder {
    pub fn new(protected: Protected, user_home: &Path) -> Self {
        let grants = Grants { network: Network::Open, ..Grants::default() };
        Self { protected, real_home: resolve(user_home).real, grants, exclusions: Exclusions::new(), asked: Vec::new() }
    }

    pub fn granted(&self) -> &Grants {
        &self.grants
    }

    pub fn asked(&self) -> &[(PathBuf, PathBuf, Access)] {
        &self.asked
    }

    pub fn finish(self) -> (Grants, Exclusions) {
        (self.grants, self.exclusions)
    }

    /// Grant all that is written before anything that is read, so that a link in a writable place is never followed.
    pub fn grant(&mut self, path: &Path, access: Access) -> Result<()> {
        let real = self.check(path, access)?;
        self.asked.push((path.to_owned(), real.clone(), access));
        match access {
            Access::Read => self.add_readable(real),
            // A socket needs a rule of its own, even in a writable directory.
            Access::Write if is_socket(&real) => {
                self.grants.sockets.push(real.clone());
                self.grants.write.push(real);
            }
            Access::Write if self.grants.can_write(&real) => {}
            Access::Write => self.grants.write.push(real),
        }
        Ok(())
    }

    /// A directory that we have just made is empty, so it needs no check even where it lies in a protected place.
    pub fn grant_new_directory(&mut self, directory: &Path) {
        self.grants.write.push(resolve(directory).real);
    }

    /// Records a path that the command changes through a mount somewhere else.
    pub fn note_written(&mut self, real: PathBuf) {
        self.grants.written_through_mounts.push(real);
    }

    /// Where `path` leads, if it may be granted. The error gives only the reason, and the caller names the grant.
    pub fn check(&self, path: &Path, access: Access) -> Result<PathBuf> {
        let real = self.follow_links(path)?;
        ensure!(real != self.real_home, "it is your home directory, which holds your keys and start-up files");
        if let Some(ProtectedPath { path, reason, .. }) = self.protected.around(&real, access) {
            bail!("{} {reason}", path.display());
        }
        if let Some(ProtectedPath { path, reason, .. }) = self.protected.below(&real, access).next() {
            bail!("it contains {}, which {reason}", path.display());
        }
        Ok(real)
    }

    /// Grants as much of `path` as is safe to read, which may be nothing.
    pub fn read_around_protected(&mut self, path: &Path) {
        if let Some(real) = self.readable_by_default(path) {
            self.add_unprotected_parts(real);
        }
    }

    /// Where `path` leads, if it exists and may be read but for the protected paths in it.
    pub fn readable_by_default(&self, path: &Path) -> Option<PathBuf> {
        let real = path.exists().then(|| self.follow_links(path).ok()).flatten()?;
        (!self.real_home.starts_with(&real) && self.protected.around(&real, Access::Read).is_none()).then_some(real)
    }

    /// The real paths of what no command may read, this user can, and `is_shown` accepts.
    pub fn protected_files(&self, is_shown: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        // Whoever can search a directory, as the group of `/etc/ssl/private` can, reads a file in it by its name.
        let can_only_search = |real: &Path| {
            real.is_dir() && access(real, AccessFlags::X_OK).is_ok() && access(real, AccessFlags::R_OK).is_err()
        };
        let all = self.protected.below("/".as_ref(), Access::Read).map(ProtectedPath::real);
        let mut open: Vec<&Path> = all.filter(|real| is_shown(real)).collect();
        open.retain(|real| needs_excluding(real) || can_only_search(real));
        open.sort();
        open.dedup_by(|later, earlier| later.starts_with(earlier));
        open.into_iter().map(Path::to_owned).collect()
    }

    fn add_unprotected_parts(&mut self, real: PathBuf) {
        if self.grants.can_read(&real) || self.protected.around(&real, Access::Read).is_some() {
            return;
        }
        let below = self.protected.below(&real, Access::Read).map(|protected| protected.path.clone());
        let excluded: Vec<PathBuf> = below.filter(|path| needs_excluding(path)).collect();
        if excluded.is_empty() {
            return self.grants.read.push(real);
        }
        if !self.exclusions.keys().any(|above| real.starts_with(above)) {
            self.exclusions.insert(real.clone(), excluded);
        }
        // Links are skipped, since a link's target is readable by a rule of its own or not at all.
        for entry in real.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.add_unprotected_parts(entry.path());
            }
        }
        self.grants.list.push(real);
    }

    /// Grants a settings file in which the caller has found no key, even if the file is protected since it may hold one.
    pub fn read_checked_file(&mut self, file: &Path) {
        if let Ok(real) = self.follow_links(file) {
            self.add_readable(real);
        }
    }

    /// Whether `file` is a regular file, and no link into another place that holds keys.
    pub fn is_settings_file(&self, file: &Path) -> bool {
        let Ok(real) = self.follow_links(file) else { return false };
        real.is_file() && self.protected.around(&real, Access::Read).is_none_or(|protected| protected.path == file)
    }

    /// Whether a `file` that one of our lists names may be copied. It may lie in a directory of keys, as gh's settings do,
    /// but may not be a link into another.
    pub fn is_listed_settings_file(&self, file: &Path) -> bool {
        let Ok(real) = self.follow_links(file) else { return false };
        let protected = self.protected.around(&real, Access::Read);
        protected.is_none_or(|protected| !protected.holds_store() && file.starts_with(&protected.path))
    }

    /// Refuses a link in a writable place, which an earlier run could have left so that this run is granted its target.
    pub fn follow_links(&self, path: &Path) -> Result<PathBuf> {
        let Resolved { real, links } = resolve(path);
        match links.iter().find(|link| self.grants.can_write(link)) {
            Some(link) if !self.grants.can_write(&real) => bail!(
                "{} is a link that a confined command could have made. If you mean {}, name that",
                link.display(),
                real.display()
            ),
            _ => Ok(real),
        }
    }

    /// The caller has checked `real`, and hides the protected paths in it.
    pub fn add_readable(&mut self, real: PathBuf) {
        if !self.grants.can_read(&real) {
            self.grants.read.push(real);
        }
    }
}

/// A cover takes time, and in a split directory the rule for a file is lost when the file is replaced. So a protected path
/// causes neither if this user cannot read it anyway, or if it is an empty directory of the system.
fn needs_excluding(path: &Path) -> bool {
    let is_empty_in_etc = path.starts_with("/etc") && path.read_dir().is_ok_and(|entries| entries.count() == 0);
    access(path, AccessFlags::R_OK).is_ok() && !is_empty_in_etc
}

fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::protected::OwnFiles;
    use crate::testing::TestHome;

    fn builder(home: &TestHome, variables: &[(&str, &str)]) -> GrantBuilder {
        let protected =
            Protected::find(&OwnFiles::default(), &home.path(""), &home.path("project"), &home.environment(variables))
                .unwrap();
        GrantBuilder::new(protected, &home.path(""))
    }

    /// Whether `path` may be read, and whether it may be written.
    fn allowed(builder: &GrantBuilder, path: &Path) -> [bool; 2] {
        [Access::Read, Access::Write].map(|access| builder.check(path, access).is_ok())
    }

    #[test]
    fn a_grant_is_refused_in_and_around_a_protected_path() {
        let home = TestHome::new();
        let builder = builder(&home, &[("NETRC", "/dev/null"), ("ZDOTDIR", "~")]);
        for (paths, expected) in [
            (
                ". .. .ssh .ssh/config .config .cargo .config/mcp-warden .local/state/mcp-warden/key /etc",
                [false, false],
            ),
            (".bashrc .gitconfig .local/bin /usr/bin/env", [true, false]),
            (
                "project .cargo/registry .claude .codex .cursor .config/pip /dev/null /dev/kvm /run/postgresql",
                [true, true],
            ),
        ] {
            for path in paths.split(' ') {
                assert_eq!(allowed(&builder, &home.path(path)), expected, "{path}");
            }
        }
    }

    #[test]
    fn a_cache_in_the_project_does_not_close_the_project() {
        let home = TestHome::new();
        let builder = builder(&home, &[("XDG_CACHE_HOME", "~/project/.cache")]);
        assert_eq!(allowed(&builder, &home.path("project")), [true, true]);
        assert_eq!(allowed(&builder, &home.path(".cache/huggingface/token")), [false, false]);
    }

    #[test]
    fn what_transfers_refuse_or_scan_reads_is_protected_too() {
        let home = TestHome::new();
        let builder = builder(
            &home,
            &[
                ("KUBECONFIG", "~/first/config:~/second/config"),
                ("npm_config_userconfig", "~/npm/rc"),
                ("XDG_CACHE_HOME", "~/cache"),
                ("XDG_CONFIG_HOME", "~/moved"),
            ],
        );
        for path in ["first", "second", "npm", "cache/huggingface", "moved/rclone", "moved/mcp-warden"] {
            assert_eq!(allowed(&builder, &home.path(path)), [false, false], "{path}");
        }
        let start_up =
            ".cshrc .tcshrc .kshrc .zlogout .xinitrc .forward .rhosts .k5login moved/autostart moved/systemd /boot";
        for path in start_up.split(' ') {
            assert_eq!(allowed(&builder, &home.path(path)), [true, false], "{path}");
        }
    }

    #[test]
    fn a_link_counts_by_where_it_leads_unless_the_command_could_have_made_it() {
        let home = TestHome::new();
        for file in ["dotfiles/bashrc", "project/file", "other/file"] {
            home.write(file, "");
        }
        for (link, target) in [(".bashrc", "dotfiles/bashrc"), ("keys", ".ssh"), ("project/link", "other")] {
            symlink(home.path(target), home.path(link)).unwrap();
        }
        let mut builder = builder(&home, &[]);
        assert_eq!(allowed(&builder, &home.path("dotfiles")), [true, false]);
        assert_eq!(allowed(&builder, &home.path("keys")), [false, false]);
        assert_eq!(allowed(&builder, &home.path("project/link")), [true, true]);
        builder.grant(&home.path("project"), Access::Write).unwrap();
        assert_eq!(allowed(&builder, &home.path("project/link")), [false, false]);
    }

    #[test]
    fn a_default_grant_is_split_around_a_protected_path() {
        let home = TestHome::new();
        for file in ["tool/bin/run", "tool/etc/netrc", "tool/etc/colours"] {
            home.write(file, "");
        }
        let mut builder = builder(&home, &[("NETRC", "~/tool/etc/netrc")]);
        builder.read_around_protected(&home.path("tool"));
        let (grants, exclusions) = builder.finish();
        let readable =
            ["tool/bin/run", "tool/etc/colours", "tool/etc/netrc"].map(|file| grants.can_read(&home.path(file)));
        assert_eq!(readable, [true, true, false]);
        assert_eq!(exclusions, Exclusions::from([(home.path("tool"), vec![home.path("tool/etc/netrc")])]));
    }
}
