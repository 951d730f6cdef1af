//! Where the programs of this user find a file of the table of sensitive places.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use places::Start;
use plan::directories::os_config_root;
use plan::given_environment;

pub fn is_in_project(pattern: &str) -> bool {
    places::in_project(pattern).is_some()
}

/// Empty if the pattern starts with a variable that is not set. A `*` is left as it is.
pub fn expand(pattern: &str, project: &Path) -> Result<Vec<PathBuf>> {
    let (start, rest) = places::split(pattern);
    let home = || std::env::home_dir().context("HOME is not set");
    let starts = match start {
        Start::Root => vec!["/".into()],
        Start::Anywhere => Vec::new(),
        Start::Home => vec![home()?],
        Start::Project => vec![project.to_owned()],
        Start::Settings => vec![os_config_root()?],
        Start::Xdg => match paths_in("XDG_CONFIG_HOME").pop().filter(|path| path.is_absolute()) {
            Some(directory) => vec![directory],
            None => vec![home()?.join(".config")],
        },
        Start::Variable(name) => paths_in(name),
    };
    // Programs take a relative value from the directory that they run in.
    starts.iter().map(|start| Ok(std::path::absolute(start)?.join(rest).components().collect())).collect()
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    // By now the process has removed some variables from its own environment, such as PGPASSFILE.
    let Some((_, value)) = given_environment().iter().find(|(name, _)| name == variable) else { return Vec::new() };
    places::paths_in_variable(variable, value)
}
