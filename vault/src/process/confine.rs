//! What the vault may still reach once it has read its config.

use anyhow::Result;
use sandbox::{Enforcement, Grants, Network, Role};
use state::files::private_directory;
use state::home::Home;
use state::store::key::default_key_directory;
use state::store::{StoreKind, keychain, store_kind};

use crate::rules::catalog::Catalog;

pub(crate) fn confine(home: &Home, catalog: &Catalog) -> Result<()> {
    let state = home.state("");
    std::env::set_current_dir(&state)?;
    let mut grants =
        Grants { write: vec![state.clone()], sockets: vec![state], network: Network::Open, ..Grants::default() };
    allow_the_store(home, &mut grants);
    for login in catalog.presets().filter_map(|loaded| loaded.preset.login()) {
        grants.sockets.extend(login.socket_directory().map(Into::into));
    }
    if sandbox::confine(Role::Vault, &grants)? == Enforcement::Missing && cfg!(target_os = "linux") {
        log::warn!("this kernel has no Landlock, so the vault is not kept from the user's files");
    }
    sandbox::filter_syscalls(Role::Vault).or_else(|missing| missing.unless_waived(catalog.allow_missing_seccomp))
}

fn allow_the_store(home: &Home, grants: &mut Grants) {
    match store_kind(home).unwrap_or_default() {
        Some(StoreKind::Keychain) => grants.sockets.extend(keychain::bus_directories()),
        Some(StoreKind::KeyFile(path)) => {
            let real_path = path.canonicalize().unwrap_or(path);
            grants.read.extend(real_path.parent().map(Into::into));
        }
        Some(StoreKind::Passphrase) => {}
        // Either store may be chosen while this server runs.
        None => {
            grants.sockets.extend(keychain::bus_directories());
            if let Ok(directory) = default_key_directory() {
                let _ = private_directory(&directory);
                grants.read.push(directory);
            }
        }
    }
}
