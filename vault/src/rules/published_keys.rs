//! Keeping keys that were written into the config out of `state/published`.
//!
//! A key is published as a placeholder with its digest. A reader has the key from the config that it has read itself,
//! so a running vault follows every change except a change that brings a new key.

use anyhow::{Result, ensure};
use policy::Preset;
use protocol::json::Json;
use state::crypto;

const PLACEHOLDER: &str = "(key withheld: ";

/// The preset's canonical form, with a placeholder for each key.
pub(crate) fn withhold(preset: &Preset, is_stored: &dyn Fn(&str) -> bool) -> String {
    let keys = preset.possible_keys(is_stored);
    keys.into_iter().fold(preset.canonical.clone(), |text, key| text.replace(&in_json(key), &placeholder(key)))
}

/// Undoes [`withhold`] with the keys of the `known` presets.
pub(crate) fn restore<'a>(published: &str, known: impl Iterator<Item = &'a Preset>) -> Result<String> {
    let keys = known.flat_map(|preset| preset.possible_keys(&|_| false));
    let canonical = keys.fold(published.to_owned(), |text, key| text.replace(&placeholder(key), &in_json(key)));
    ensure!(!canonical.contains(PLACEHOLDER), "the published preset has a key that this process has not read");
    Ok(canonical)
}

fn placeholder(key: &str) -> String {
    format!("{PLACEHOLDER}{})", hex::encode(&crypto::digest(&[b"inline key", key.as_bytes()])[..16]))
}

/// The key as it is spelled inside a JSON string.
fn in_json(key: &str) -> String {
    let quoted = Json::of(key).into_text();
    quoted[1..quoted.len() - 1].to_owned()
}
