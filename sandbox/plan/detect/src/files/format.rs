//! What a file's name says about how its keys are written.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A value ends at the first space outside quotes.
    Shell,
    /// The file exists to hold keys, as a dotenv file does. So a random value is a key under any name.
    Secrets,
    /// Names and values are words, with no sign between them.
    Words,
    /// `host:port:database:user:password`
    Pgpass,
    /// INI, TOML, YAML, JSON, XML and the like.
    Settings,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let has_word = |wanted: &[&str]| name.split(['.', '-', '_', '~', '#']).any(|word| wanted.contains(&word));
        if has_word(&["netrc", "authinfo", "yarnrc", "curlrc"]) && !has_word(&["yml"]) {
            Self::Words
        } else if has_word(&["pgpass"]) {
            Self::Pgpass
        } else if has_word(&[
            "sh", "bash", "zsh", "bashrc", "zshrc", "zshenv", "zprofile", "zlogin", "profile", "envrc",
        ]) {
            Self::Shell
        } else if has_word(&["env", "vars", "secret", "secrets", "credentials", "token", "key"]) {
            Self::Secrets
        } else {
            Self::Settings
        }
    }
}
