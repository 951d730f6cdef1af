//! The git repository that the current directory is in, whose parts may lie outside it.

use std::path::{Path, PathBuf};

use sandbox::writable::resolve;

use super::config::settings_in;
use crate::no_follow::Entry;

const LONGEST_POINTER: u64 = 8 << 10;

pub struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    /// The directory with the objects, the hooks and the config.
    pub git_directory: PathBuf,
}

/// The error is a warning: the run goes on, without git.
pub fn repository_of(directory: &Path) -> Result<Option<Repository>, String> {
    let Some(top) = directory.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok()) else {
        return Ok(None);
    };
    let dot_git = top.join(".git");
    let git_directory = if dot_git.is_dir() { Some(dot_git.clone()) } else { linked_git_directory(top) };
    match git_directory {
        Some(git_directory) => Ok(Some(Repository { top: top.to_owned(), git_directory })),
        None => Err(format!(
            "{} points to a repository that does not point back, so git cannot use it here. Run `git worktree repair`, \
             or name the repository with --allow-write",
            dot_git.display()
        )),
    }
}

/// Whether git could take `directory`, which has a `HEAD`, for a git directory.
pub fn is_git_directory(directory: &Path) -> bool {
    let has = |name: &str| directory.join(name).symlink_metadata().is_ok();
    has("commondir") || (has("objects") && has("refs"))
}

/// The directory that a `.git` file or a `commondir` names. `None` if git might read the file otherwise than we do.
pub fn named_git_directory(pointer: &Path) -> Option<PathBuf> {
    let bytes = Entry::at(&resolve(pointer).real).and_then(|entry| entry.read(LONGEST_POINTER)).ok()?;
    let text = str::from_utf8(&bytes).ok()?.trim_end_matches(['\n', '\r']);
    let named = if pointer.ends_with("commondir") { text } else { text.strip_prefix("gitdir: ")? };
    (!named.contains(char::is_control)).then(|| pointer.with_file_name(named))
}

/// A working tree's own git directory, and the one that it shares with the other worktrees.
pub fn git_directories_of(top: &Path) -> (PathBuf, PathBuf) {
    let own = resolve(&named_git_directory(&top.join(".git")).unwrap_or(top.join(".git"))).real;
    let shared = named_git_directory(&own.join("commondir")).map_or(own.clone(), |shared| resolve(&shared).real);
    (own, shared)
}

/// The git directories of a repository's own submodules, whose names may have slashes. One may be a link.
pub fn submodule_directories(git_directory: &Path) -> Vec<PathBuf> {
    let (mut found, mut directories) = (Vec::new(), vec![git_directory.join("modules")]);
    while let Some(directory) = directories.pop() {
        for path in directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.is_symlink() || (path.join("HEAD").symlink_metadata().is_ok() && is_git_directory(&path)) {
                found.push(path);
            } else {
                directories.push(path);
            }
        }
    }
    found.sort();
    found
}

/// The git directory that the `.git` file in `top` names. A confined command can rewrite that file, so a directory
/// outside `top` counts only if it points back.
fn linked_git_directory(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let own = resolve(&top.join(textfile::read_lossy(&dot_git)?.strip_prefix("gitdir:")?.trim())).real;
    if own.starts_with(top) {
        return Some(own);
    }
    let leads_to = |back: &str, expected: &Path| resolve(&own.join(back.trim())).real == expected;

    let worktrees = own.parent().filter(|parent| parent.ends_with("worktrees"));
    if let Some((worktrees, back)) = worktrees.zip(textfile::read_lossy(&own.join("gitdir"))) {
        let shared = worktrees.parent()?;
        return (leads_to(&back, &dot_git) && shared.join("HEAD").is_file()).then(|| shared.to_owned());
    }
    // A submodule's config names its working tree.
    let back = settings_in(&textfile::read_lossy(&own.join("config"))?)
        .filter(|setting| setting.is("core.worktree"))
        .last()?;
    leads_to(&back.value, top).then_some(own)
}
