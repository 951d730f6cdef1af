//! Telling whether a variable holds a stored secret.

use std::sync::Arc;

use anyhow::Result;
use detect::{could_only_be_a_key, looks_like_a_key, secrets_in};
use redact::{OtherSecrets, Redactor};
use secrecy::ExposeSecret;
use zeroize::Zeroizing;

use crate::admin::Admin;

/// People keep a server's settings in its `env` beside its keys, under names that end so.
const SETTING_ENDINGS: [&str; 10] =
    ["ENV", "ENVIRONMENT", "HOST", "LEVEL", "MODE", "PORT", "PROFILE", "REGION", "URL", "USER"];
/// A longer path may be what makes an address secret, as a webhook's is.
const LONGEST_PLAIN_PATH: usize = 8;
/// Redaction lets a run of words pass, and from this length it does not turn up by chance.
const SHORTEST_PASSPHRASE: usize = 16;

impl Admin<'_> {
    /// Tells of each value whether it is a stored secret or holds one. The answer is for the owner only.
    pub fn secret_finder(&self) -> Result<impl Fn(&str) -> bool + use<>> {
        let names = self.keys.fingerprinted_names().map(str::to_owned);
        let (of_settings, of_keys): (Vec<String>, Vec<String>) = names.partition(|name| is_named_as_a_setting(name));
        let mut secrets = self.store.backend.get_all(&of_settings)?;
        secrets.retain(|value| !is_plain_setting(value.expose_secret().trim()));
        secrets.extend(self.store.backend.get_all(&of_keys)?);

        // A password such as `postgres` is also a word in `PATH`, so it counts only where it stands by itself.
        let wholes: Vec<_> = secrets.iter().flat_map(|secret| with_embedded(secret.expose_secret())).collect();
        let mut redactor = Redactor::default();
        redactor.set_others(&[Arc::new(OtherSecrets::new(&secrets))]);
        Ok(move |value: &str| {
            with_embedded(value).iter().any(|whole| wholes.contains(whole))
                || wholes.iter().any(|whole| is_passphrase(whole) && value.contains(whole.as_str()))
                || !redactor.places_in(value.as_bytes()).is_empty()
        })
    }
}

/// The text itself, and such parts of it as a URL's password.
fn with_embedded(text: &str) -> Vec<Zeroizing<String>> {
    let mut found = secrets_in(text.trim());
    found.push(Zeroizing::new(text.trim().to_owned()));
    found
}

fn is_passphrase(secret: &str) -> bool {
    secret.len() >= SHORTEST_PASSPHRASE && !secret.contains('/')
}

fn is_named_as_a_setting(secret: &str) -> bool {
    let last_word = secret.rsplit(['/', '_']).next().unwrap_or_default();
    secret.starts_with("server/") && SETTING_ENDINGS.contains(&last_word)
}

fn is_plain_setting(value: &str) -> bool {
    let address = value.split_once("://").map_or(value, |(_, address)| address);
    let path = address.split_once('/').map_or("", |(_, path)| path);
    !value.contains(['@', '?', '#', '=', ' '])
        && path.len() <= LONGEST_PLAIN_PATH
        && !looks_like_a_key(value)
        && !could_only_be_a_key(value)
}
