//! The entries of the original mcp-warden, which are only ever read.

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

const INDEX: &str = "__mcp_warden_index__";

pub fn names() -> Result<Vec<String>> {
    let index = get(INDEX)?;
    let names = index.iter().flat_map(|index| index.expose_secret().split('\u{1f}'));
    Ok(names.filter(|name| !name.is_empty() && !name.starts_with("stamp/")).map(str::to_owned).collect())
}

/// Looks without reading an entry or making a keyring.
#[cfg(target_os = "linux")]
pub fn is_present() -> bool {
    std::fs::read_to_string("/proc/keys").is_ok_and(|keys| keys.contains(&format!("keyring:{INDEX}@mcp-warden")))
}

/// The original keeps each entry in the session keyring, and in the user's persistent keyring, which outlives a login.
#[cfg(target_os = "linux")]
pub fn get(name: &str) -> Result<Option<SecretString>> {
    use linux_keyutils::{KeyRing, KeyRingIdentifier};
    let description = format!("keyring:{name}@mcp-warden");
    let keyrings = [
        KeyRing::get_persistent(KeyRingIdentifier::Process),
        KeyRing::from_special_id(KeyRingIdentifier::Session, false),
    ];
    let Some(key) = keyrings.into_iter().flatten().find_map(|keyring| keyring.search(&description).ok()) else {
        return Ok(None);
    };
    Ok(Some(std::str::from_utf8(&zeroize::Zeroizing::new(key.read_to_vec()?))?.into()))
}

#[cfg(not(target_os = "linux"))]
pub fn is_present() -> bool {
    use super::backend::Backend;
    super::keychain::Keychain::connect()
        .and_then(|keychain| keychain.names())
        .is_ok_and(|names| names.iter().any(|name| name == INDEX))
}

#[cfg(not(target_os = "linux"))]
pub fn get(name: &str) -> Result<Option<SecretString>> {
    super::backend::Backend::get(&super::keychain::Keychain::connect()?, name)
}
