//! The git repository that the current directory is in, whose parts may lie outside it.

use std::path::{Path, PathBuf};

use sandbox::writable::resolve;

use super::config::settings_in;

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
