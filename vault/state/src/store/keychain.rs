//! The Secret Service or the macOS Keychain: one entry a secret, under the service `mcp-warden`.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use keyring_core::{CredentialStore, Entry, Error};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::backend::Backend;
use super::one_line;

const SERVICE: &str = "mcp-warden";

pub struct Keychain(Arc<CredentialStore>);

impl Keychain {
    pub fn connect() -> Result<Self> {
        #[cfg(target_os = "linux")]
        let store = zbus_secret_service_keyring_store::Store::new();
        #[cfg(target_os = "macos")]
        let store = apple_native_keyring_store::keychain::Store::new();
        Ok(Self(store.map_err(explain)?))
    }

    /// The entry's text, before [`one_line::decode`].
    fn stored(&self, name: &str) -> Result<Option<Zeroizing<String>>> {
        let bytes = match self.entry(name)?.get_secret() {
            Err(Error::NoEntry) => return Ok(None),
            bytes => Zeroizing::new(bytes.map_err(explain)?),
        };
        let text =
            std::str::from_utf8(&bytes).ok().with_context(|| format!("the keychain's entry `{name}` is not text"))?;
        Ok(Some(Zeroizing::new(text.to_owned())))
    }

    fn entry(&self, name: &str) -> Result<Entry> {
        self.0.build(SERVICE, name, None).map_err(explain)
    }
}

impl Backend for Keychain {
    fn get(&self, name: &str) -> Result<Option<SecretString>> {
        Ok(self.stored(name)?.map(|stored| one_line::decode(name, &stored)))
    }

    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()> {
        let entry = self.entry(name)?;
        let done = match value {
            Some(value) => entry.set_secret(one_line::encode(name, value.expose_secret()).as_bytes()),
            None => entry.delete_credential(),
        };
        match done {
            Err(Error::NoEntry) if value.is_none() => Ok(()),
            done => done.map_err(explain),
        }
    }

    fn names(&self) -> Result<Vec<String>> {
        let entries = self.0.search(&HashMap::from([("service", SERVICE)])).map_err(explain)?;
        Ok(entries.iter().filter_map(Entry::get_specifiers).map(|(_, name)| name).collect())
    }

    fn harmful_entries(&self) -> Result<Vec<String>> {
        let mut harmful = Vec::new();
        for name in self.names()? {
            if self.stored(&name).ok().flatten().is_some_and(|stored| !one_line::is_harmless(&stored)) {
                harmful.push(name);
            }
        }
        Ok(harmful)
    }
}

/// Keeps only the cause of a failure to reach the keychain: other errors can hold an entry's bytes.
fn explain(error: Error) -> anyhow::Error {
    let cause = match error {
        // Landlock's rule covers the bus's directory itself and not its path, and a new login makes that directory anew.
        Error::PlatformFailure(cause) if is_permission_denied(cause.as_ref()) => {
            return anyhow!(
                "the session bus may not be reached ({cause}). If you have logged in anew since this server started, \
                 restart the server"
            );
        }
        Error::PlatformFailure(cause) | Error::NoStorageAccess(cause) => cause.to_string(),
        Error::NoEntry => "it has no default collection".to_owned(),
        Error::Ambiguous(_) => "it has two entries of this name; remove one".to_owned(),
        _ => "it has an entry that cannot be read".to_owned(),
    };
    anyhow!("the keychain is locked or out of reach ({cause}). Unlock it in the desktop session, then try again")
}

/// zbus keeps the I/O error of its socket in an `Arc`.
fn is_permission_denied(error: &(dyn std::error::Error + 'static)) -> bool {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut socket_errors = causes.filter_map(|cause| cause.downcast_ref::<Arc<io::Error>>());
    socket_errors.any(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// Where the session bus listens, by the rule that the D-Bus library follows.
pub fn bus_directories() -> Vec<PathBuf> {
    // A user's directory there is made anew at each first login. Other users' directories are closed to this user anyway.
    const LOGINS: &str = "/run/user";
    let own = PathBuf::from(format!("{LOGINS}/{}", nix::unistd::geteuid()));
    named_bus_directories()
        .into_iter()
        .map(|directory| if directory == own { LOGINS.into() } else { directory })
        .collect()
}

fn named_bus_directories() -> Vec<PathBuf> {
    let Ok(address) = std::env::var("DBUS_SESSION_BUS_ADDRESS") else {
        let standard = || format!("/run/user/{}", nix::unistd::geteuid()).into();
        return vec![std::env::var_os("XDG_RUNTIME_DIR").map_or_else(standard, PathBuf::from)];
    };
    let paths = address.split([';', ',', ':']).filter_map(|part| part.strip_prefix("path="));
    let decoded = paths.map(|path| PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()));
    decoded.filter_map(|path| Some(path.parent()?.to_owned())).collect()
}
