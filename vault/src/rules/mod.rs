//! The rules in force: the config's entries, their seals, and the changes since the vault started.

pub(crate) mod catalog;
pub(crate) mod live_presets;
pub(crate) mod loaded_preset;
pub(crate) mod loader;
pub(crate) mod local_places;
pub(crate) mod published_keys;
pub(crate) mod sealed_profile;
pub(crate) mod snapshot;
pub(crate) mod wrapped_server;
