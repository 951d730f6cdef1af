//! The key of an open passphrase store, in the user's kernel keyring: there for all logins, gone at a reboot.

pub use platform::{forget, get, keep};

use super::key::Key;

/// Containers often block the keyring calls.
pub fn is_usable() -> bool {
    let id = crate::crypto::nonce();
    keep(&id, &Key::default()).is_ok() && get(&id).is_some() && forget(&id).is_ok()
}

#[cfg(target_os = "linux")]
mod platform {
    use anyhow::{Context, Result};
    use linux_keyutils::{KeyError, KeyPermissionsBuilder, KeyRing, KeyRingIdentifier, Permission};
    use secrecy::{ExposeSecret, ExposeSecretMut};

    use super::Key;

    fn description(id: &str) -> String {
        format!("mcp-warden:store:{id}")
    }

    fn find(id: &str) -> Result<linux_keyutils::Key, KeyError> {
        KeyRing::from_special_id(KeyRingIdentifier::User, true)?.search(&description(id))
    }

    pub fn keep(id: &str, key: &Key) -> Result<()> {
        let link = || {
            // Only a key's possessor can set its permissions, and not every login possesses the user keyring.
            let entry = KeyRing::from_special_id(KeyRingIdentifier::Thread, true)?
                .add_key(&description(id), key.expose_secret())?;
            let for_user = Permission::VIEW | Permission::READ | Permission::SEARCH;
            entry.set_perms(KeyPermissionsBuilder::builder().posessor(Permission::ALL).user(for_user).build())?;
            KeyRing::from_special_id(KeyRingIdentifier::User, true)?.link_key(entry)
        };
        link().context("the kernel keyring does not take the store's key")
    }

    pub fn get(id: &str) -> Option<Key> {
        let mut key = Key::default();
        (find(id).ok()?.read(key.expose_secret_mut()).ok()? == key.expose_secret().len()).then_some(key)
    }

    pub fn forget(id: &str) -> Result<()> {
        find(id).map_or(Ok(()), |entry| entry.invalidate()).context("the kernel keyring does not drop the store's key")
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::Key;

    pub fn keep(_id: &str, _key: &Key) -> anyhow::Result<()> {
        anyhow::bail!("this system has no kernel keyring to keep a passphrase store open")
    }

    pub fn get(_id: &str) -> Option<Key> {
        None
    }

    pub fn forget(_id: &str) -> anyhow::Result<()> {
        Ok(())
    }
}
