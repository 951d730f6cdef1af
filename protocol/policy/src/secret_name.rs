//! The names of secrets, and what can be told from a name or a value.

use protocol::limits;
use protocol::text::{shell_word, visible};

/// What the owner reads in the place of something that may be a key.
pub(crate) const NOT_SHOWN: &str = "(not shown)";

/// Whether a preset or the bot may use the secret of this name.
pub fn check_secret_name(name: &str) -> Result<(), String> {
    if name.to_ascii_lowercase().starts_with("server/") {
        return Err("names that start with `server/` belong to wrapped servers".to_owned());
    }
    check_stored_name(name)
}

/// Whether someone may have pasted a key where its name belongs.
pub fn looks_like_a_key(name: &str) -> bool {
    // One digit is usual in a name, as in `oauth2clientsecret`.
    let digits = |run: &str| run.bytes().filter(u8::is_ascii_digit).count();
    let is_random = |run: &str| run.len() >= 20 || (run.len() >= 12 && digits(run) >= 2);
    let has_both_cases = name.contains(char::is_uppercase) && name.contains(char::is_lowercase);
    let is_mixed = name.len() >= 16 && has_both_cases && digits(name) >= 2 && switches(name) >= 6;
    is_mixed || name.split(|sign: char| !sign.is_ascii_alphanumeric()).any(is_random)
}

/// How often a letter meets a digit, or a capital follows a small letter. That is rare in names and usual in keys.
pub(crate) fn switches(text: &str) -> usize {
    let is_switch = |pair: &&[u8]| match **pair {
        [one, next] if one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric() => {
            one.is_ascii_digit() != next.is_ascii_digit() || (one.is_ascii_lowercase() && next.is_ascii_uppercase())
        }
        _ => false,
    };
    text.as_bytes().windows(2).filter(is_switch).count()
}

/// A secret's name for the owner's eyes, in whose place a key may have been pasted.
pub fn name_unless_a_key(name: &str) -> String {
    if looks_like_a_key(name) { NOT_SHOWN } else { name }.to_owned()
}

/// Whether an agent could find this value by having an upstream repeat guesses, and watching for the mark.
pub fn is_guessable(value: &str) -> bool {
    const COMMON_WORDS: [&str; 8] =
        ["password", "passw0rd", "secret", "changeme", "admin", "qwerty", "letmein", "123456"];
    let value = value.trim().to_lowercase();
    let length = value.chars().count();
    let is_one_kind = value.chars().all(char::is_alphabetic) || value.chars().all(char::is_numeric);
    let has_common_word = COMMON_WORDS.iter().any(|word| value.contains(word));
    length < 10 || (length < 16 && (is_one_kind || has_common_word))
}

/// The message for a secret that is named but not stored.
pub fn missing_secret(name: &str) -> String {
    if let Some(server) = name.strip_prefix("server/").and_then(|rest| rest.strip_suffix("/oauth")) {
        return format!(
            "nobody has signed in to server `{server}`. The user must run `mcp-warden server login {server}`"
        );
    }
    if looks_like_a_key(name) {
        return "a secret is not in the store, and its name looks like a key. Store the key with `mcp-warden secret add NAME`, and put only NAME in the config".to_owned();
    }
    format!("the secret `{name}` is not in the store. Add it with `mcp-warden secret add {}`", shell_word(name))
}

/// Whether a user may store, list or remove an entry of this name.
pub fn check_stored_name(name: &str) -> Result<(), String> {
    limits::at_most("a secret's name", name.len(), limits::NAME_BYTES, "bytes")?;
    if name.is_empty() || name.trim() != name || visible(name) != name {
        return Err("a secret's name must be visible text, with no space at either end".to_owned());
    }
    let lower = name.to_ascii_lowercase();
    match ["internal/", "stamp/", "__mcp_warden"].into_iter().find(|prefix| lower.starts_with(prefix)) {
        Some(prefix) => Err(format!("names that start with `{prefix}` are reserved for mcp-warden itself")),
        None => Ok(()),
    }
}
