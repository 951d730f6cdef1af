//! pnpm takes the store to which it can make a hard link from the project, and no link crosses from one mount to another.
//! It would take another store than it does outside, and then refuse to work on the project. So its settings name one.

use std::path::{Path, PathBuf};

use sandbox::Grants;

use super::settings::Setting;
use crate::environment::Environment;

/// The store that pnpm takes outside: that of the project's file system, or else that in the home directory.
pub fn store(project: &Path, environment: &Environment, grants: &Grants) -> Option<PathBuf> {
    let beside = project.ancestors().map(|above| above.join(".pnpm-store"));
    let at_home = ["$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store", "~/.local/share/pnpm/store"];
    let beside = beside.filter(|store| store.is_dir() && !store.is_symlink() && !grants.can_write(store)).last();
    beside.or_else(|| environment.expand_all(&at_home).into_iter().next())
}

/// The file of pnpm 10 and that of pnpm 11. They have the lowest rank, so any other setting of the store still holds.
pub fn settings(store: &Path, environment: &Environment) -> Vec<Setting> {
    let quoted = serde_json::Value::from(store.to_string_lossy());
    let files = [("{xdg}/pnpm/rc", "store-dir", "="), ("{xdg}/pnpm/config.yaml", "storeDir", ": ")];
    let setting = |(spelled, name, separator): (&str, &'static str, &str)| {
        let file = environment.locate([spelled]).into_iter().next()?;
        Some(Setting { default: Some((name, format!("{name}{separator}{quoted}\n"))), ..Setting::new(file) })
    };
    files.into_iter().filter_map(setting).collect()
}
