//! Choosing a run's profile: the owner's own, or one that is built in.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use policy::Profile;
use protocol::text::{all_of, visible};
use vault::Catalog;

const BUILT_IN: [&str; 3] =
    [include_str!("profiles/claude.toml"), include_str!("profiles/codex.toml"), include_str!("profiles/gemini.toml")];

/// By `name`, or else by the command's own. The owner's come first, and the caller checks their seals.
pub fn choose(catalog: &Catalog, name: Option<&str>, command: &OsStr) -> Result<Option<Profile>> {
    let is_meant = |profile: &&Profile| match name {
        Some(name) => profile.name == name,
        None => is_for(profile, command),
    };
    if let Some(own) = catalog.profiles.iter().find(is_meant) {
        return Ok(Some(own.clone()));
    }
    let built_in = BUILT_IN.map(|text| {
        Profile::read(text.parse().expect("a built-in profile is TOML")).expect("a built-in profile is valid")
    });
    let found = built_in.iter().find(is_meant);
    // Which commands a faulty one was meant for is not known, so it stops any run that it could have been chosen for.
    let about_it = name.map_or("profile `".to_owned(), |name| format!("profile `{name}`"));
    if let Some(problem) = catalog.warnings.iter().find(|warning| warning.starts_with(&about_it)) {
        bail!("{problem}");
    }
    let Some(name) = name else { return Ok(found.cloned()) };
    let names = all_of(catalog.profiles.iter().chain(&built_in).map(|profile| &profile.name));
    ensure!(found.is_some(), "there is no profile `{}`. Profiles: {names}", visible(name));
    Ok(found.cloned())
}

pub fn is_for(profile: &Profile, command: &OsStr) -> bool {
    let program = Path::new(command).file_name().unwrap_or_default();
    profile.commands.iter().any(|name| program == name.as_str())
}
