//! The directory that is kept for each project, outside it: the private home, and what is remembered between runs.

use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use sandbox::writable::resolve;

use crate::environment::Environment;
use crate::git::repository::Repository;

const LONGEST_NAME: usize = 40;
const HASH_DIGITS: usize = 16;

/// The directory's path, which has no link in it. The worktrees and subdirectories of one `repository` share it.
pub fn locate(project: &Path, repository: Option<&Repository>, user_home: &Path, user: &Environment) -> PathBuf {
    let identity = match repository.map(|repository| resolve(&repository.git_directory).real) {
        // So that `git init` does not give a project another directory.
        Some(git_directory) if git_directory.ends_with(".git") => git_directory.with_file_name(""),
        Some(git_directory) => git_directory,
        None => project.to_owned(),
    };
    let data = user.expand("$XDG_DATA_HOME").unwrap_or(user_home.join(".local/share"));
    resolve(&data.join("mcp-warden/projects")).real.join(name_for(&identity))
}

/// A file name that stands for `path`: its last part for people, and a hash to tell it from others.
pub(crate) fn name_for(path: &Path) -> String {
    let path: PathBuf = path.components().collect();
    let last = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |character: &char| character.is_ascii_alphanumeric() || "-_".contains(*character);
    let readable: String = last.chars().filter(is_plain).take(LONGEST_NAME).collect();
    format!("{readable}-{}", &sha256(path.as_os_str().as_encoded_bytes())[..HASH_DIGITS])
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestHome;

    #[test]
    fn one_repository_has_one_directory() {
        let home = TestHome::new();
        let of = |project: &str, git_directory: Option<&str>| {
            let repository =
                git_directory.map(|it| Repository { top: home.path(project), git_directory: home.path(it) });
            locate(&home.path(project), repository.as_ref(), &home.path(""), &home.environment(&[]))
        };
        let shop = of("my shop", None);
        assert!(shop.to_str().unwrap().contains("/.local/share/mcp-warden/projects/myshop-"));
        for project in ["my shop", "my shop/api", "worktree"] {
            assert_eq!(of(project, Some("my shop/.git")), shop);
        }
        assert_ne!(of("other/my shop", None), shop);
    }
}
