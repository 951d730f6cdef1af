//! `preset confirm`.

use std::sync::Arc;

use admin::{Admin, Edited, Proposal};
use anyhow::{Context as _, Result, bail};
use policy::{Approval, Preset, missing_secret};
use state::lock::Narrowing;
use vault::{Catalog, LoadedPreset};

use super::narrowing::tell_servers;
use crate::context::Context;
use crate::output::{warn, warn_of_each};

const SETTINGS: &str = "the approval and network settings";

/// With no names, everything that is new or changed is confirmed, the settings and the profiles too.
pub fn run(context: &Context, names: &[String]) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    warn_of_each(catalog.all_warnings());
    for name in names.iter().filter(|name| catalog.profiles.iter().all(|profile| profile.name != **name)) {
        catalog.find(name).map_err(anyhow::Error::msg)?;
    }
    let is_blank = catalog.presets.is_empty()
        && catalog.profiles.is_empty()
        && catalog.settings.as_ref().is_ok_and(|settings| *settings == Default::default());
    if is_blank && !context.has_store()? {
        eprintln!("Nothing to confirm.");
        return Ok(());
    }
    let mut admin = context.admin_with_store()?;
    let mut has_narrowed = names.is_empty() && withdraw_removed(context, &admin, &catalog)?;
    let mut proposal = Proposal { catalog: &catalog, presets: Vec::new(), settings: None };
    for loaded in &catalog.presets {
        let is_named = names.iter().any(|name| name == loaded.name());
        if !is_named && (!names.is_empty() || admin.seal_checker()?(loaded)) {
            continue;
        }
        warn_of_missing_secrets(&admin, &loaded.preset);
        if admin.seal_checker()?(loaded) {
            continue;
        }
        if follow_narrowing(context, &admin, &catalog, loaded)? {
            has_narrowed = true;
        } else if is_named || loaded.preset.rules.approval != Approval::Deny {
            proposal.presets.push(loaded.clone());
        }
    }
    match &catalog.settings {
        Ok(settings) if names.is_empty() && settings != admin.settings_in_force() => proposal.settings = Some(settings),
        _ => warn_of_each(admin.warnings(&catalog)),
    }
    let broken_settings = catalog.settings.as_ref().err().filter(|_| names.is_empty());
    let mut profiles = admin.unconfirmed_profiles(&catalog)?;
    profiles.retain(|profile| names.is_empty() || names.contains(&profile.name));
    if !proposal.presets.is_empty() || proposal.settings.is_some() {
        ask_once(&mut admin, proposal)?;
    } else if !has_narrowed && broken_settings.is_none() && profiles.is_empty() {
        eprintln!("Nothing to confirm.");
    }
    for profile in profiles {
        admin.confirm_profile(profile).with_context(|| format!("Not confirmed: profile `{}`", profile.name))?;
        eprintln!("Confirmed profile `{}`.", profile.name);
    }
    match broken_settings {
        Some(problem) => bail!("Not confirmed: {SETTINGS}: {problem}"),
        None => Ok(()),
    }
}

fn ask_once(admin: &mut Admin<'_>, proposal: Proposal<'_>) -> Result<()> {
    let presets = proposal.presets.clone();
    let settings = proposal.settings;
    let outcome = admin.confirm(proposal);
    let mut subjects = Vec::new();
    for loaded in &presets {
        subjects.push((format!("preset `{}`", loaded.name()), admin.seal_checker()?(loaded)));
    }
    if let Some(settings) = settings {
        subjects.push((SETTINGS.to_owned(), settings == admin.settings_in_force()));
    }
    for (subject, is_in_force) in &subjects {
        match &outcome {
            Err(error) if !is_in_force => eprintln!("Not confirmed: {subject}: {error:#}"),
            _ => eprintln!("Confirmed {subject}."),
        }
    }
    let refused = subjects.iter().filter(|(_, is_in_force)| !is_in_force).count();
    if refused > 0 {
        bail!("{refused} of {} not confirmed", subjects.len());
    }
    outcome
}

/// Brings an edit into force that needs no yes. Returns whether it was one.
fn follow_narrowing(
    context: &Context,
    admin: &Admin<'_>,
    catalog: &Catalog,
    loaded: &Arc<LoadedPreset>,
) -> Result<bool> {
    let name = loaded.name();
    let confirmed = admin.confirmed_version(catalog, name)?;
    if let Some(before) = confirmed.as_deref().filter(|before| loaded.only_narrows(before)) {
        tell_servers(context, Some(admin), name, Narrowing::Tighten, Some(Edited { before, after: loaded, catalog }))?;
        eprintln!("Confirmed preset `{name}`. It allows no more than before, so you were not asked.");
        return Ok(true);
    }
    if loaded.preset.rules.approval == Approval::Deny && admin.once_confirmed()?.iter().any(|once| once == name) {
        tell_servers(context, Some(admin), name, Narrowing::Deny, None)?;
        eprintln!("Preset `{name}` now has the policy deny, and running servers refuse it.");
        return Ok(true);
    }
    Ok(false)
}

/// Takes what was deleted from config.toml away from running sessions. Returns whether there was any.
fn withdraw_removed(context: &Context, admin: &Admin<'_>, catalog: &Catalog) -> Result<bool> {
    let mut removed = admin.once_confirmed()?;
    removed.retain(|name| catalog.get(name).is_none() && catalog.disabled.iter().all(|broken| broken.name != *name));
    for name in &removed {
        tell_servers(context, Some(admin), name, Narrowing::Remove, None)?;
        eprintln!(
            "Preset `{}` is no longer in config.toml, and running servers refuse it.",
            protocol::text::visible(name)
        );
    }
    Ok(!removed.is_empty())
}

fn warn_of_missing_secrets(admin: &Admin<'_>, preset: &Preset) {
    for secret in preset.secrets() {
        if matches!(admin.has_secret(secret), Ok(false)) {
            warn(format!("preset `{}`: {}", preset.name(), missing_secret(secret)));
        }
    }
}
