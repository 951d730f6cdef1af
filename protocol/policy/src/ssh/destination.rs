//! The host that an SSH preset logs in to, and the secrets that it logs in with.

use crate::login::Login;

#[derive(Debug, Clone)]
pub struct SshDestination {
    /// Its secret is the key, or the password where there is no key.
    pub login: Login,
    pub key_secret: Option<String>,
    pub passphrase_secret: Option<String>,
    pub password_secret: Option<String>,
    pub known_hosts: String,
}

impl SshDestination {
    pub(crate) fn secrets(&self) -> Vec<&str> {
        [&self.key_secret, &self.passphrase_secret, &self.password_secret]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect()
    }
}
