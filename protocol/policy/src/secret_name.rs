//! The names of secrets.

use detect::{NOT_SHOWN, looks_like_a_key};
use protocol::limits;
use protocol::text::{shell_word, visible};

/// Whether a preset or the bot may use the secret of this name.
pub fn check_secret_name(name: &str) -> Result<(), String> {
    if name.to_ascii_lowercase().starts_with("server/") {
        return Err("names that start with `server/` belong to wrapped servers".to_owned());
    }
    check_stored_name(name)
}

/// A secret's name for the owner's eyes, in whose place a key may have been pasted.
pub fn name_unless_a_key(name: &str) -> String {
    if looks_like_a_key(name) { NOT_SHOWN } else { name }.to_owned()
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
