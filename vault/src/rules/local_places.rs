//! The directories that the rules for a transfer's local file speak of.

use std::path::PathBuf;

use anyhow::{Context, Result};
use policy::LocalRules;
use state::home::Home;
use state::store::key::{USUAL_KEY_DIRECTORY, default_key_directory};
use state::store::{StoreKind, store_kind};

/// Fills in this user's directories, and what of ours no transfer may touch.
pub fn fill_in_places(rules: &mut LocalRules, home: Option<&Home>) -> Result<()> {
    let user_home = std::env::home_dir().context("HOME is not set")?;
    let mut ours = Vec::new();
    if let Some(home) = home {
        ours.push(home.dir().to_owned());
        ours.push(home.config_file());
        if let Ok(Some(StoreKind::KeyFile(path))) = store_kind(home) {
            ours.push(path);
        }
    }
    ours.extend(default_key_directory().ok());
    ours.push(user_home.join(USUAL_KEY_DIRECTORY));
    ours.extend(sandbox::binary::path().ok());
    rules.place(user_home, &temporary_directory(), ours);

    let moved_settings = places::variables().into_iter().filter_map(std::env::var_os);
    // Some hold a list, as KUBECONFIG does.
    let paths = moved_settings
        .flat_map(|value| std::env::split_paths(&value).chain([value.clone().into()]).collect::<Vec<_>>());
    rules.settings = paths.filter(|path| path.is_absolute()).collect();
    Ok(())
}

/// An agent can set TMPDIR, so it counts only where macOS keeps such directories.
fn temporary_directory() -> PathBuf {
    let named = std::env::temp_dir();
    if named.starts_with("/var/folders") && named.ends_with("T") { named } else { "/tmp".into() }
}
