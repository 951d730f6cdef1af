//! How the tables of clients and tools spell where a file is.
//!
//! | A spelling starts with | And so at |
//! |---|---|
//! | `~` | the home directory |
//! | `.` | the project |
//! | `$NAME` | what that variable names |
//! | `{settings}` | where this system keeps programs' settings |
//! | `{xdg}` | `$XDG_CONFIG_HOME` or `~/.config`, on macOS too |
//!
//! A `*` stands for every directory, and a final `/` for every file in one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use plan::directories::os_config_root;
use plan::given_environment;

/// Variables that hold several paths, as `PATH` does.
const LISTS: [&str; 1] = ["KUBECONFIG"];

pub fn is_in_project(spelled: &str) -> bool {
    spelled.starts_with("./")
}

/// Empty if it starts with a variable that is not set. A `*` is left as it is.
pub fn expand(spelled: &str, project: &Path) -> Result<Vec<PathBuf>> {
    let (first, rest) = spelled.split_once('/').unwrap_or((spelled, ""));
    let home = || std::env::home_dir().context("HOME is not set");
    let starts = match first {
        "~" => vec![home()?],
        "." => vec![project.to_owned()],
        "{settings}" => vec![os_config_root()?],
        "{xdg}" => match paths_in("XDG_CONFIG_HOME").pop().filter(|path| path.is_absolute()) {
            Some(directory) => vec![directory],
            None => vec![home()?.join(".config")],
        },
        variable => paths_in(variable.trim_start_matches('$')),
    };
    // Programs take a relative value from the directory that they run in.
    starts.iter().map(|start| Ok(std::path::absolute(start)?.join(rest).components().collect())).collect()
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    // The process has dropped some by now, such as PGPASSFILE.
    let Some((_, value)) = given_environment().iter().find(|(name, _)| name == variable) else { return Vec::new() };
    let mut paths =
        if LISTS.contains(&variable) { std::env::split_paths(value).collect() } else { vec![PathBuf::from(value)] };
    paths.retain(|path| !path.as_os_str().is_empty());
    paths
}
