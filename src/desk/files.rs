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
use protocol::operation::Direction;
use protocol::policy::LocalRules;

/// A download's temporary file. It is removed unless it is kept.
pub struct Download {
    directory: OwnedFd,
    temporary: String,
    name: OsString,
    file: File,
}

pub fn open_for(
    path: &Path,
    direction: Direction,
    rules: &LocalRules,
    nonce: &str,
) -> Result<(File, Option<Download>)> {
    let real = resolve(path, rules)?;
    let (directory, name) =
        (open_directory(real.parent().unwrap_or(&real))?, real.file_name().context("it is not a file's path")?);
    let existing = real.symlink_metadata().ok();
    ensure!(existing.as_ref().is_none_or(std::fs::Metadata::is_file), "it is not a regular file");
    let flags = OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
    if direction == Direction::Put {
        let file = File::from(openat(&directory, name, flags, Mode::empty())?);
        ensure!(file.metadata()?.nlink() == 1, "it has other hard links, which may be in a guarded place. Send a copy");
        return Ok((file, None));
    }
    let (temporary, flags) = (format!(".mcp-warden-{nonce}"), flags | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL);
    let file = File::from(openat(&directory, temporary.as_str(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    let download = Download { directory, temporary, name: name.to_owned(), file: file.try_clone()? };
    existing.map(|existing| file.set_permissions(existing.permissions())).transpose()?;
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
    let really = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    // Dotfiles are often links into a repository, and are no less guarded there.
    let entries = [rules.home.clone(), rules.home.join(".config"), rules.home.join(".ssh")]
        .into_iter()
        .flat_map(|directory| directory.read_dir())
        .flatten()
        .flatten();
    let linked = entries
        .map(|entry| entry.path())
        .filter(|entry| entry.is_symlink() && rules.check(entry).is_err() && is_hidden(entry, &rules.home));
    let resolved = LocalRules {
        roots: rules.roots.iter().map(|root| really(Path::new(root)).to_string_lossy().into_owned()).collect(),
        home: really(&rules.home),
        settings: rules.settings.iter().map(|place| really(place)).collect(),
        guarded: rules
            .guarded
            .iter()
            .cloned()
            .chain(linked)
            .map(|guarded| really(&guarded))
            .filter(|guarded| !really(&rules.home).starts_with(guarded))
            .collect(),
    };
    resolved.check(&real).map_err(|problem| anyhow::anyhow!("with its links resolved, {problem}"))?;
    Ok(real)
}

fn is_hidden(path: &Path, home: &Path) -> bool {
    path.strip_prefix(home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'))
}

/// One step at a time and through no link, so that none can be slipped in after the check.
fn open_directory(real: &Path) -> Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlag::O_PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlag::O_RDONLY;
    let flags = access | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    Ok(real
        .iter()
        .skip(1)
        .try_fold(open("/", flags, Mode::empty())?, |directory, name| openat(directory, name, flags, Mode::empty()))?)
}

impl Download {
    pub fn keep(self) -> Result<()> {
        self.file.sync_all()?;
        Ok(renameat(&self.directory, self.temporary.as_str(), &self.directory, self.name.as_os_str())?)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let _ = unlinkat(&self.directory, self.temporary.as_str(), UnlinkatFlags::NoRemoveDir);
    }
}
