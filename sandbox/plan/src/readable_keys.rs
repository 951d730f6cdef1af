//! Warning of the keys that a grant leaves readable in the usual files of keys and settings.

use std::path::{Path, PathBuf};

use detect::holds_key;
use places::Holds;
use sandbox::Grants;

use crate::environment::Environment;
use crate::git::repository::Repository;
use crate::plan::Isolation;

pub fn warnings(
    grants: &Grants,
    environment: &Environment,
    project: &Path,
    repository: Option<&Repository>,
    isolation: Isolation,
) -> Vec<String> {
    let may_hold_keys = || places::holding(&[Holds::Keys, Holds::Settings]);
    let mut files = environment.locate(may_hold_keys());
    // In namespaces the project's files are covered.
    if isolation == Isolation::Landlock {
        for directory in [project].into_iter().chain(repository.map(|repository| repository.top.as_path())) {
            files.extend(may_hold_keys().filter_map(places::in_project).map(|file| directory.join(file)));
        }
        files.extend(repository.map(|repository| repository.git_directory.join("config")));
    }
    let mut files: Vec<PathBuf> =
        files.iter().filter(|file| file.exists()).flat_map(|file| file.canonicalize()).collect();
    files.sort();
    files.dedup();

    files.retain(|file| {
        grants.can_read(file) && textfile::read_lossy(file).is_some_and(|text| text.lines().any(holds_key))
    });
    let warning = |file: &PathBuf| {
        format!("{} seems to hold a key, and the command can read it. Move the key into the store", file.display())
    };
    files.iter().map(warning).collect()
}
