//! Telling whether a variable or a file holds a stored secret.

use std::ops::Range;
use std::sync::Arc;

use detect::{could_only_be_a_key, looks_like_a_key, secrets_in};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use crate::other_secrets::OtherSecrets;
use crate::redactor::Redactor;

/// People keep a server's settings in its `env` beside its keys, under names that end so.
const SETTING_ENDINGS: [&str; 10] =
    ["ENV", "ENVIRONMENT", "HOST", "LEVEL", "MODE", "PORT", "PROFILE", "REGION", "URL", "USER"];
/// A longer path may be what makes an address secret, as a webhook's is.
const LONGEST_PLAIN_PATH: usize = 8;
/// Redaction lets a run of words pass, and from this length it does not turn up by chance.
const SHORTEST_PASSPHRASE: usize = 16;
/// A file has room for millions of guesses, which is enough for a phrase of fewer words.
const FEWEST_WORDS_IN_A_FILE: usize = 4;

/// Its answers are for the owner only, since they would confirm a guess.
pub struct SecretFinder {
    /// A password such as `postgres` is also a word in `PATH`, so these count only where they stand by themselves.
    wholes: Vec<Zeroizing<String>>,
    redactor: Redactor,
}

impl SecretFinder {
    /// `read` gives the values of the stored secrets that it is given the names of.
    pub fn new<E>(names: Vec<String>, read: impl Fn(&[String]) -> Result<Vec<SecretString>, E>) -> Result<Self, E> {
        let (of_settings, of_keys): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_named_as_a_setting(name));
        let mut secrets = read(&of_settings)?;
        secrets.retain(|value| !is_plain_setting(value.expose_secret().trim()));
        secrets.extend(read(&of_keys)?);

        let mut redactor = Redactor::default();
        redactor.set_others(&[Arc::new(OtherSecrets::new(&secrets))]);
        Ok(Self { wholes: secrets.iter().flat_map(|secret| with_embedded(secret.expose_secret())).collect(), redactor })
    }

    /// Whether `value` is a stored secret or holds one.
    pub fn finds_one_in(&self, value: &str) -> bool {
        with_embedded(value).iter().any(|whole| self.wholes.contains(whole))
            || self.wholes.iter().any(|whole| is_passphrase(whole) && value.contains(whole.as_str()))
            || !self.redactor.places_in(value.as_bytes()).is_empty()
    }

    /// Where stored secrets are in a file's text. A command can write guesses into a file and see whether that file is
    /// then covered, so only secrets that are too long to guess count.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let in_any_spelling = self.redactor.places_in(text.as_bytes());
        let is_wanted = |whole: &&Zeroizing<String>| match could_only_be_a_key(whole) {
            true => !in_any_spelling.is_empty(),
            false => is_long_phrase(whole),
        };
        // Of a URL or of JSON, only the secrets inside are replaced.
        let wholes =
            self.wholes.iter().filter(is_wanted).filter(|whole| !whole.contains('\n') && secrets_in(whole).is_empty());
        let exact = wholes.flat_map(|whole| text.match_indices(whole.as_str()));
        let mut places: Vec<Range<usize>> = exact.map(|(at, whole)| at..at + whole.len()).collect();
        if places.is_empty() {
            return in_any_spelling;
        }
        // A place in any spelling takes in its whole word. So it is looked for again, in what the exact places leave.
        let mut rest = Zeroizing::new(text.as_bytes().to_vec());
        places.iter().for_each(|place| rest[place.clone()].fill(b' '));
        places.extend(self.redactor.places_in(&rest));
        places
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

fn is_long_phrase(secret: &str) -> bool {
    let words = secret.split([' ', '-', '_']).filter(|word| !word.is_empty()).count();
    is_passphrase(secret) && words >= FEWEST_WORDS_IN_A_FILE && !secret.contains(['.', '@'])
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

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "q7Lm2XvB9nKp4Zr8Tc1W";

    fn found(secrets: &[&str], text: &str) -> Vec<String> {
        let names = secrets.iter().map(|secret| (*secret).to_owned()).collect();
        let read = |names: &[String]| Ok::<_, ()>(names.iter().map(|name| name.as_str().into()).collect());
        let places = SecretFinder::new(names, read).unwrap().places_in(text);
        places.into_iter().map(|place| text[place].to_owned()).collect()
    }

    #[test]
    fn a_file_confirms_no_guess() {
        for guessable in ["hunter22", "Password2024!", "my-database-password", "summer holiday 2024"] {
            assert!(found(&[guessable], &format!("a {guessable} b")).is_empty(), "{guessable}");
        }
        assert!(found(&[KEY], &KEY[..12]).is_empty());
        for secret in [KEY, "correct-horse-battery-staple"] {
            assert_eq!(found(&[secret], &format!("a {secret} b")), [secret]);
        }
    }

    #[test]
    fn a_secret_hides_no_other_in_its_word() {
        let other = "Zx81kQp0Lm3nVb72Rt5yWq";
        let in_hex: String = other.bytes().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(found(&[KEY, other], &format!("{KEY}_{in_hex}")), [KEY.to_owned(), format!("_{in_hex}")]);
    }
}
