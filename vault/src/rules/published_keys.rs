//! Keeping keys that were written into the config out of `state/published`.
//!
//! A key is published as a stand-in with its digest. A reader has the key from the config that it has read itself,
//! so a running server follows every change but one that brings a new key.

use anyhow::{Result, ensure};
use policy::Preset;
use protocol::json::Json;
use state::crypto;

const STAND_IN: &str = "(key withheld: ";

/// The preset's canonical form, with a stand-in for each key.
pub(crate) fn take_out(preset: &Preset, is_stored: &dyn Fn(&str) -> bool) -> String {
    let keys = preset.possible_keys(is_stored);
    keys.into_iter().fold(preset.canonical.clone(), |text, key| text.replace(&in_json(key), &stand_in(key)))
}

/// Undoes [`take_out`] with the keys of the `known` presets.
pub(crate) fn put_back<'a>(published: &str, known: impl Iterator<Item = &'a Preset>) -> Result<String> {
    let keys = known.flat_map(|preset| preset.possible_keys(&|_| false));
    let canonical = keys.fold(published.to_owned(), |text, key| text.replace(&stand_in(key), &in_json(key)));
    ensure!(!canonical.contains(STAND_IN), "the published preset has a key that this process has not read");
    Ok(canonical)
}

fn stand_in(key: &str) -> String {
    format!("{STAND_IN}{})", hex::encode(&crypto::digest(&[b"inline key", key.as_bytes()])[..16]))
}

/// As it is spelled inside a string.
fn in_json(key: &str) -> String {
    let quoted = Json::of(key).into_text();
    quoted[1..quoted.len() - 1].to_owned()
}
