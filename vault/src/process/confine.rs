//! What the vault may still reach once it has read its config.

use anyhow::Result;
use sandbox::{FileWall, VaultAccess};
use state::files::private_directory;
use state::home::Home;
use state::store::key::default_key_directory;
use state::store::{StoreKind, keychain, store_kind};

use crate::rules::catalog::Catalog;

pub(crate) fn confine(home: &Home, catalog: &Catalog) -> Result<()> {
    let mut access = VaultAccess { state: home.state(""), ..VaultAccess::default() };
    std::env::set_current_dir(&access.state)?;
    allow_the_store(home, &mut access);
    for login in catalog.presets.iter().filter_map(|loaded| loaded.preset.login()) {
        access.sockets.extend(login.socket_directory().map(Into::into));
    }
    let (file_wall, seccomp) = sandbox::confine_vault(&access)?;
    if file_wall == FileWall::Missing && cfg!(target_os = "linux") {
        log::warn!("this kernel has no Landlock, so the vault is not kept from the user's files");
    }
    seccomp.or_else(|missing| missing.unless_waived(catalog.allow_missing_seccomp))
}

fn allow_the_store(home: &Home, access: &mut VaultAccess) {
    match store_kind(home).unwrap_or_default() {
        Some(StoreKind::Keychain) => access.sockets = keychain::bus_directories(),
        Some(StoreKind::KeyFile(path)) => {
            let real_path = path.canonicalize().unwrap_or(path);
            access.read.extend(real_path.parent().map(Into::into));
        }
        Some(StoreKind::Passphrase) => {}
        // Either store may be chosen while this server runs.
        None => {
            access.sockets = keychain::bus_directories();
            if let Ok(directory) = default_key_directory() {
                let _ = private_directory(&directory);
                access.read.push(directory);
            }
        }
    }
}
