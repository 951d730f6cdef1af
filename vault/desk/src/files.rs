//! Opening the local side of a transfer for the vault, which can open no file of the user's.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{OFlag, open, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};
use policy::LocalRules;
use protocol::operation::Direction;

/// A download's temporary file, which is removed unless the download is finished.
pub struct Download {
    directory: OwnedFd,
    temporary: String,
    name: OsString,
    file: File,
}

const FILE_FLAGS: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC).union(OFlag::O_NONBLOCK);

/// For a download, the file is a temporary one, and the [`Download`] renames it into place.
pub fn open_for(
    path: &Path,
    direction: Direction,
    rules: &LocalRules,
    nonce: &str,
) -> Result<(File, Option<Download>)> {
    let real = resolve(path, rules)?;
    let directory = open_directory(real.parent().unwrap_or(&real))?;
    let name = real.file_name().context("it is not a file's path")?;
    let existing = real.symlink_metadata().ok();
    ensure!(existing.as_ref().is_none_or(std::fs::Metadata::is_file), "it is not a regular file");
    if direction == Direction::Put {
        let file = File::from(openat(&directory, name, FILE_FLAGS, Mode::empty())?);
        ensure!(file.metadata()?.nlink() == 1, "it has other hard links, which may be in a guarded place. Send a copy");
        return Ok((file, None));
    }
    let temporary = format!(".mcp-warden-{nonce}");
    let flags = FILE_FLAGS | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let file = File::from(openat(&directory, temporary.as_str(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    let download = Download { directory, temporary, name: name.to_owned(), file: file.try_clone()? };
    if let Some(existing) = existing {
        file.set_permissions(existing.permissions())?;
    }
    Ok((file, Some(download)))
}

/// Where `path` really leads, if that is allowed by the rules with their own links resolved.
pub fn resolve(path: &Path, rules: &LocalRules) -> Result<PathBuf> {
    let real = match (path.symlink_metadata(), path.parent().zip(path.file_name())) {
        (Err(_), Some((directory, name))) => {
            directory.canonicalize().context("its directory cannot be opened")?.join(name)
        }
        _ => path.canonicalize().context("it is a link that leads nowhere")?,
    };
    with_links_resolved(rules).check(&real).map_err(|problem| anyhow::anyhow!("with its links resolved, {problem}"))?;
    Ok(real)
}

fn with_links_resolved(rules: &LocalRules) -> LocalRules {
    let home = real_path(&rules.home);
    let mut guarded = Vec::new();
    for place in rules.guarded.iter().chain(&guarded_links(rules)) {
        let place = real_path(place);
        if !home.starts_with(&place) {
            guarded.push(place);
        }
    }
    LocalRules {
        roots: rules.roots.iter().map(|root| real_path(Path::new(root)).to_string_lossy().into_owned()).collect(),
        settings: rules.settings.iter().map(|place| real_path(place)).collect(),
        home,
        guarded,
    }
}

/// Dotfiles are often links into a repository, and are no less guarded there.
fn guarded_links(rules: &LocalRules) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for directory in [rules.home.clone(), rules.home.join(".config"), rules.home.join(".ssh")] {
        let Ok(entries) = directory.read_dir() else { continue };
        for path in entries.flatten().map(|entry| entry.path()) {
            if path.is_symlink() && rules.check(&path).is_err() && is_hidden(&path, &rules.home) {
                links.push(path);
            }
        }
    }
    links
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.to_owned())
}

fn is_hidden(path: &Path, home: &Path) -> bool {
    path.strip_prefix(home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'))
}

/// Opens one component at a time and follows no link, so that no link can be slipped in after the check.
fn open_directory(real: &Path) -> Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlag::O_PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlag::O_RDONLY;
    let flags = access | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut directory = open("/", flags, Mode::empty())?;
    for name in real.iter().skip(1) {
        directory = openat(directory, name, flags, Mode::empty())?;
    }
    Ok(directory)
}

impl Download {
    pub fn finish(self) -> Result<()> {
        self.file.sync_all()?;
        Ok(renameat(&self.directory, self.temporary.as_str(), &self.directory, self.name.as_os_str())?)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let _ = unlinkat(&self.directory, self.temporary.as_str(), UnlinkatFlags::NoRemoveDir);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::os::unix::fs::symlink;

    use super::*;

    /// A home with an allowed directory `work`, and a file `outside` beside that directory.
    fn home() -> (tempfile::TempDir, PathBuf, LocalRules) {
        let home = tempfile::Builder::new().prefix("home").tempdir().unwrap();
        let real_home = home.path().canonicalize().unwrap();
        let work = real_home.join("work");
        fs::create_dir(&work).unwrap();
        fs::write(real_home.join("outside"), "private").unwrap();
        let rules = LocalRules { roots: vec![work.display().to_string()], home: real_home, ..LocalRules::default() };
        (home, work, rules)
    }

    #[test]
    fn an_upload_follows_no_link_out_of_the_allowed_directories() {
        let (home, work, rules) = home();
        fs::write(work.join("plain"), "public").unwrap();
        symlink("../outside", work.join("soft")).unwrap();
        fs::hard_link(home.path().join("outside"), work.join("hard")).unwrap();
        let opens = |name: &str| open_for(&work.join(name), Direction::Put, &rules, "00").is_ok();
        assert_eq!(["plain", "soft", "hard", "../outside", "missing"].map(opens), [true, false, false, false, false]);
    }

    #[test]
    fn a_download_replaces_a_file_only_when_it_is_finished() {
        let (_home, work, rules) = home();
        let target = work.join("report");
        fs::write(&target, "old").unwrap();
        let download = || {
            let (mut file, download) = open_for(&target, Direction::Get, &rules, "00").unwrap();
            file.write_all(b"new").unwrap();
            download.unwrap()
        };
        drop(download());
        assert_eq!(fs::read(&target).unwrap(), b"old");
        download().finish().unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"new");
        assert_eq!(fs::read_dir(&work).unwrap().count(), 1);
    }
}
