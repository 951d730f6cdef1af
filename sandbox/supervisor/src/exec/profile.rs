//! The run's profile, which counts only if it is built in or the owner has confirmed it.

use anyhow::{Result, ensure};
use policy::{Profile, RunDescription};

use super::options::Options;

pub fn choose_profile(description: &RunDescription, options: &Options) -> Result<Option<Profile>> {
    let name = options.profile.as_deref();
    // Which commands a faulty profile was meant for is not known, so it stops any run that it could have been chosen for.
    let disabled = description.disabled_profiles.iter().find(|(disabled, _)| name.is_none_or(|name| name == *disabled));
    let fault = disabled.map(|(name, problem)| format!("profile `{name}` is disabled: {problem}"));
    let Some(profile) = plan::profile::choose(&description.profiles, fault.as_deref(), name, &options.words[0])? else {
        return Ok(None);
    };
    let is_built_in = !description.profiles.iter().any(|own| own.name == profile.name);
    let fix = match options.service {
        Some(_) => "The service's owner must run `mcp-warden confirm`, or restart the service if they have deleted it",
        None => "Run `mcp-warden preset confirm`",
    };
    ensure!(
        is_built_in || description.sealed_profiles.contains(&profile.name),
        "profile `{}` cannot be used: it is new or changed. {fix}",
        profile.name
    );
    Ok(Some(profile))
}
