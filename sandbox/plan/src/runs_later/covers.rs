//! Choosing what the command is kept from changing. The rest is undone at the end.
//!
//! A covered file cannot be replaced or removed, and the directories above it cannot be either. So a file that git
//! tracks is not covered, or a checkout would fail half-way. Nor is anything in a repository inside the project, which
//! `rm -rf` must be able to remove.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sandbox::writable::resolve;

use super::commits::Remembered;
use super::scope::{Scope, is_in};
use super::survey::Found;
use super::worktrees;

/// Each cover takes time at the start.
const MOST_OF_A_KIND: usize = 24;
/// A build must be able to replace its own output, even if a hook or an MCP entry runs that.
const BUILD_OUTPUT: [&str; 5] = ["target", "dist", "build", "out", "bin"];
/// Claude Code writes it whenever the owner answers "always allow".
const WRITTEN_BY_THE_AGENT: &str = ".claude/settings.local.json";

#[derive(Default)]
pub struct Covers {
    /// The git directories that covers keep in place, the repository's own first.
    pub git_directories: Vec<PathBuf>,
    pub configs: Vec<PathBuf>,
    pub hooks: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// The `.git` files of the owner's worktrees outside the project.
    pub other_worktrees: Vec<PathBuf>,
}

impl Covers {
    /// `doubted` are the files that another run may have planted, and that it must be able to set aside.
    pub fn choose(
        scope: &Scope,
        git_directory: Option<&Path>,
        found: &Found,
        doubted: &[PathBuf],
        remembered: &mut Remembered,
    ) -> Self {
        let is_real = |path: &PathBuf| resolve(path).links.is_empty();
        let can_cover = |path: &PathBuf| {
            // A file with a second name could be changed under that name.
            let is_plain = path.symlink_metadata().is_ok_and(|it| it.is_dir() || (it.is_file() && it.nlink() == 1));
            let holds = |others: &[PathBuf]| others.iter().any(|other| other.starts_with(path));
            is_plain
                && scope.can_write(path)
                && !is_in(path, &scope.allowed)
                && ![&scope.allowed[..], &scope.trees, doubted].into_iter().any(holds)
        };
        let mut covers = Self { hooks: found.hooks.iter().cloned().collect(), ..Self::default() };
        if let Some(git_directory) = git_directory {
            covers.add_repository(scope, git_directory, found);
        }
        covers.configs.retain(|file| file.is_file() && can_cover(file) && is_real(file));
        covers.hooks.retain(|directory| directory.is_dir() && can_cover(directory) && is_real(directory));
        covers.read_only.retain(|file| can_cover(file) && is_real(file));
        covers.hooks = outermost(covers.hooks);
        covers
            .git_directories
            .retain(|directory| covers.configs.iter().chain(&covers.read_only).any(|file| file.starts_with(directory)));

        let is_built = |path: &Path| {
            let from_project = path.strip_prefix(scope.project()).unwrap_or(path);
            from_project.iter().any(|name| BUILD_OUTPUT.iter().any(|known| name == *known))
        };
        let is_in_an_inner_repository = |path: &Path| {
            let mut inner = path.ancestors().take_while(|above| !scope.project().starts_with(above));
            inner.any(|above| above.join(".git").symlink_metadata().is_ok())
        };
        let code = found.code.iter().filter(|path| is_in(path, &scope.trees) && !is_in(path, &covers.hooks));
        let code = code.filter(|path| !path.ends_with(WRITTEN_BY_THE_AGENT) && !is_built(path) && can_cover(path));
        let code = code.filter(|path| !is_in_an_inner_repository(path)).cloned().collect();
        covers.read_only.extend(outermost(remembered.untracked(scope, code)));
        covers
    }

    fn add_repository(&mut self, scope: &Scope, git_directory: &Path, found: &Found) {
        let of_submodules =
            |inner: &&PathBuf| inner.starts_with(git_directory.join("modules")) && inner.join("config").is_file();
        self.git_directories.push(git_directory.to_owned());
        self.git_directories.extend(found.git_directories.iter().filter(of_submodules).take(MOST_OF_A_KIND).cloned());
        for directory in &self.git_directories {
            self.configs.extend(["config", "config.worktree"].map(|name| directory.join(name)));
            self.hooks.push(directory.join("hooks"));
        }
        self.read_only.extend(scope.top.iter().map(|top| top.join(".git")).filter(|dot_git| dot_git.is_file()));

        for worktree in worktrees::of(git_directory).into_iter().filter(|worktree| worktree.dot_git.is_file()) {
            let is_own = scope.top.iter().any(|top| worktree.dot_git == top.join(".git"));
            // `git worktree remove` must work for a worktree inside the project.
            if is_own || (!scope.can_write(&worktree.dot_git) && self.other_worktrees.len() < MOST_OF_A_KIND) {
                self.read_only.push(worktree.git_directory.join("commondir"));
                self.configs.push(worktree.git_directory.join("config.worktree"));
                self.git_directories.push(worktree.git_directory);
                self.other_worktrees.extend((!is_own).then_some(worktree.dot_git));
            }
        }
    }
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths.truncate(MOST_OF_A_KIND);
    paths
}
