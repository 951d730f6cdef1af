//! Choosing a run's profile: the owner's own, or a built-in profile.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use policy::Profile;
use protocol::text::{all_of, visible};

use crate::agents::PrivateTable;

const BUILT_IN: [&str; 3] =
    [include_str!("profiles/claude.toml"), include_str!("profiles/codex.toml"), include_str!("profiles/gemini.toml")];

/// The profile called `name`, or else the profile for `command`. The owner's `own` come before the built-in ones, and
/// the caller checks their seals. `fault` says why a profile of the owner's that could be meant did not load.
pub fn choose(own: &[Profile], fault: Option<&str>, name: Option<&str>, command: &OsStr) -> Result<Option<Profile>> {
    let is_meant = |profile: &&Profile| match name {
        Some(name) => profile.name == name,
        None => is_for(profile, command),
    };
    let built_in: [Profile; 3] = BUILT_IN.map(|text| parse(text).0);
    let own: Vec<Profile> = own.iter().map(|profile| added_to_built_in(profile.clone(), &built_in)).collect();
    if let Some(profile) = own.iter().find(is_meant) {
        return Ok(Some(profile.clone()));
    }
    if let Some(fault) = fault {
        bail!("{fault}");
    }
    let found = built_in.iter().find(is_meant);
    let Some(name) = name else { return Ok(found.cloned()) };
    let names = all_of(own.iter().chain(&built_in).map(|profile| &profile.name));
    ensure!(found.is_some(), "there is no profile `{}`. Profiles: {names}", visible(name));
    Ok(found.cloned())
}

/// A profile with a built-in one's name adds to that, so that one more host does not cost an agent its settings.
fn added_to_built_in(mut own: Profile, built_in: &[Profile]) -> Profile {
    let Some(base) = built_in.iter().find(|base| base.name == own.name).cloned() else { return own };
    own.commands.extend(base.commands);
    own.read.extend(base.read);
    own.write.extend(base.write);
    own.watch.extend(base.watch);
    own.args.splice(..0, base.args);
    for (variable, value) in base.env {
        own.env.entry(variable).or_insert(value);
    }
    own
}

/// For the profile of a built-in agent: its private directory in a view, which takes the place of the paths to write
/// that are returned with it.
pub(crate) fn private_table(profile: &Profile) -> Option<(PrivateTable, Vec<String>)> {
    let (built_in, table) = BUILT_IN.into_iter().map(parse).find(|(built_in, _)| built_in.name == profile.name)?;
    Some((table, built_in.write))
}

fn parse(text: &str) -> (Profile, PrivateTable) {
    let parse = || {
        let mut profile: toml::Table = toml::from_str(text).ok()?;
        let private = profile.remove("private")?;
        Some((profile.try_into().ok()?, private.try_into().ok()?))
    };
    parse().expect("a built-in profile is valid")
}

pub fn is_for(profile: &Profile, command: &OsStr) -> bool {
    let program = Path::new(command).file_name().unwrap_or_default();
    profile.commands.iter().any(|name| program == name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_chosen_by_its_name_or_by_the_command() {
        let own = [Profile { name: "mine".to_owned(), commands: vec!["codex".to_owned()], ..Profile::default() }];
        let chosen = |fault, name, command: &str| match choose(&own, fault, name, command.as_ref()) {
            Ok(profile) => profile.map_or("none".to_owned(), |profile| profile.name),
            Err(error) => error.to_string(),
        };
        assert_eq!(chosen(None, None, "/usr/bin/claude"), "claude");
        assert_eq!(chosen(None, None, "codex"), "mine");
        assert_eq!(chosen(None, Some("gemini"), "codex"), "gemini");
        assert_eq!(chosen(None, None, "sh"), "none");
        assert_eq!(chosen(Some("faulty"), None, "claude"), "faulty");
        assert_eq!(chosen(Some("faulty"), None, "codex"), "mine");
        assert!(chosen(None, Some("other"), "sh").starts_with("there is no profile `other`. Profiles: mine, claude"));
    }
}
