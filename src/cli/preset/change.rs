//! What follows an edit of a preset: widening needs the owner, and narrowing never does.

use std::sync::Arc;

use admin::edit::ConfigEdit;
use admin::{Admin, Proposal};
use anyhow::{Context as _, Result, bail, ensure};
use config::Config;
use jiff::Timestamp;
use policy::{Approval, Preset, looks_like_a_key, missing_secret};
use protocol::text::shell_word;
use state::lock::Narrowing;
use toml_edit::Table;
use vault::owner::Channel;
use vault::{Catalog, LoadedPreset};

use super::narrowing::{self, Change, Versions};
use crate::context::Context;
use crate::output::{warn, warn_of_each};

const IN_FORCE: &str = "Running servers follow from their next call.";

pub fn require_confirm_auto(approval: Approval, confirmed: bool) -> Result<()> {
    ensure!(
        approval != Approval::Auto || confirmed,
        "with auto, agents use this preset without asking you. Add --confirm-auto if you mean that"
    );
    Ok(())
}

/// How a new preset joins the config.
#[derive(Clone, Copy)]
pub struct Adding {
    pub replace: bool,
    /// Otherwise a missing secret is only a warning.
    pub needs_secrets: bool,
}

/// When an edit is written to config.toml.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saving {
    /// Then the owner is asked, if the preset can run a call without a prompt. After a no it is unconfirmed.
    AtOnce,
    /// The owner is always asked, and a no changes nothing.
    AfterYes,
    /// The edit can only narrow, so nobody is asked, even if the file already had it.
    AsNarrowing,
}

/// Writes nothing unless the preset is valid.
pub fn add(context: &Context, name: &str, table: Table, how: Adding) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    if edit.has("preset", name) {
        if is_left_unconfirmed(context, &edit, name, &table) {
            drop(edit);
            return confirm_as_saved(context, name);
        }
        ensure!(
            how.replace,
            "there already is a preset `{name}`. Choose another name or remove it first. \
             `scaffold` and `from-openapi` replace it with --force"
        );
        edit.remove("preset", name)?;
    }
    edit.append("preset", table)?;
    let versions = Versions::of(&edit)?;
    let loaded = valid(&versions.after, name)?;
    for secret in missing_secrets(context, &loaded.preset)? {
        let fix = missing_secret(secret);
        ensure!(!how.needs_secrets, "{fix}, then add the preset");
        warn(fix);
    }
    edit.save()?;
    eprintln!("Added preset `{name}`.");
    warn_of_each(loaded.preset.warnings.iter().map(|warning| format!("preset `{name}`: {warning}")));
    confirm_saved(context, &versions, loaded)
}

/// Whether the file has exactly this preset without the seal that adding it gives, as after a command that was cut short.
fn is_left_unconfirmed(context: &Context, edit: &ConfigEdit, name: &str, table: &Table) -> bool {
    let Some(saved) = edit.before.get(name) else { return false };
    let Ok(wanted) = Config::parse(&ConfigEdit::render("preset", table.clone())) else { return false };
    let Ok(admin) = context.admin() else { return false };
    wanted.presets.iter().any(|wanted| wanted.canonical == saved.preset.canonical)
        && is_confirmation_due(&admin, saved)
        && admin.seal_checker().is_ok_and(|is_sealed| !is_sealed(saved))
}

fn is_confirmation_due(admin: &Admin<'_>, loaded: &LoadedPreset) -> bool {
    loaded.preset.needs_seal() || admin.channel() == Channel::Unguarded
}

/// Finishes adding a preset that config.toml already has.
pub fn confirm_as_saved(context: &Context, name: &str) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    let versions = Versions { before: catalog.clone(), after: catalog };
    confirm_saved(context, &versions, valid(&versions.after, name)?)
}

/// Saves an edit that may go either way, and brings it into force. `done` says what it did.
pub fn adjust(context: &Context, name: &str, done: &str, saving: Saving, change: Change<'_>) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    change(&mut edit)?;
    let versions = Versions::of(&edit)?;
    let after = valid(&versions.after, name)?;
    let before = versions.before.get(name);
    check_new_parts(context, before.map(|before| &before.preset), &after.preset)?;

    let admin = context.admin().ok();
    let known_to_narrow = saving == Saving::AsNarrowing;
    if let Some(narrower) = narrowing::find_narrower(context, admin.as_ref(), name, &versions, change, known_to_narrow)
    {
        let _config = edit.save_and_hold()?;
        narrowing::tighten(context, admin.as_ref(), name, &versions, narrower)?;
        eprintln!("{done} {IN_FORCE}");
        return Ok(());
    }
    if saving != Saving::AfterYes {
        edit.save()?;
        eprintln!("{done}");
        return confirm_saved(context, &versions, after);
    }
    edit.let_others_edit();
    let mut admin = context.admin_with_store()?;
    let proposal = proposal_for(&admin, &versions, after)?;
    if proposal.presets.is_empty() {
        edit.save()?;
        eprintln!("Preset `{name}` is already confirmed like that.");
        return Ok(());
    }
    let agreed = admin.ask_to_confirm(proposal).context("nothing was changed")?;
    let _config = edit.save_and_hold()?;
    admin.bring_into_force(agreed)?;
    eprintln!("{done} {IN_FORCE}");
    if let Err(expired) = after.preset.rules.check_expiry(Timestamp::now()) {
        warn(format!("every call is still refused: {expired}"));
    } else if after.preset.rules.approval == Approval::Deny {
        warn(format!("every call is still refused, as the policy of `{name}` is deny"));
    }
    Ok(())
}

/// Warns of what the edit brings in, and keeps a pasted key out of the file.
fn check_new_parts(context: &Context, before: Option<&Preset>, after: &Preset) -> Result<()> {
    for warning in after.warnings.iter().filter(|warning| before.is_none_or(|old| !old.warnings.contains(warning))) {
        warn(format!("preset `{}`: {warning}", after.name()));
    }
    let Some(old_secrets) = before.map(Preset::secrets).filter(|old| *old != after.secrets()) else { return Ok(()) };
    for secret in missing_secrets(context, after)?.into_iter().filter(|secret| !old_secrets.contains(secret)) {
        ensure!(!looks_like_a_key(secret), "nothing was changed: {}", missing_secret(secret));
        warn(missing_secret(secret));
    }
    Ok(())
}

/// Takes a preset away from running servers, even if the config cannot be read or written.
pub fn withdraw(context: &Context, name: &str, how: Narrowing, done: &str, change: Change<'_>) -> Result<()> {
    let saved = ConfigEdit::begin(&context.home).and_then(|mut edit| {
        change(&mut edit)?;
        let versions = Versions::of(&edit)?;
        edit.save().map(|()| versions)
    });
    narrowing::withdraw(context, name, how, saved.as_ref().ok())?;
    if let Err(error) = saved {
        bail!("{error:#}. config.toml is unchanged, but no running server will use a preset of exactly this name");
    }
    eprintln!("{done} Its calls under way have been ended, and running servers refuse new ones.");
    Ok(())
}

pub fn valid<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<LoadedPreset>> {
    match catalog.disabled.iter().find(|disabled| disabled.name == name) {
        Some(disabled) => bail!("nothing was changed, as preset `{name}` would not be valid: {}", disabled.problem),
        None => catalog.find(name).map_err(anyhow::Error::msg),
    }
}

/// None are reported while the store is closed, since that cannot be told.
pub fn missing_secrets<'a>(context: &Context, preset: &'a Preset) -> Result<Vec<&'a str>> {
    if !context.has_store()? {
        return Ok(preset.secrets());
    }
    let Ok(admin) = context.admin() else { return Ok(Vec::new()) };
    Ok(preset.secrets().into_iter().filter(|secret| matches!(admin.has_secret(secret), Ok(false))).collect())
}

/// The edited preset unless its seal holds, and the confirmed ones that go through it.
fn proposal_for<'a>(admin: &Admin<'_>, versions: &'a Versions, edited: &Arc<LoadedPreset>) -> Result<Proposal<'a>> {
    let is_sealed = admin.seal_checker()?;
    let mut presets = vec![edited.clone()];
    for name in versions.dependents_of(edited.name()) {
        if versions.before.get(name).is_some_and(|before| is_sealed(before)) {
            presets.extend(versions.after.get(name).cloned());
        }
    }
    presets.retain(|loaded| !is_sealed(loaded));
    Ok(Proposal { catalog: &versions.before, presets, settings: None })
}

/// Asks the owner only for a preset that can run a call without a prompt.
fn confirm_saved(context: &Context, versions: &Versions, loaded: &Arc<LoadedPreset>) -> Result<()> {
    let fix = format!("`mcp-warden preset confirm {}`", shell_word(loaded.name()));
    let is_confirmed = confirm_if_due(context, versions, loaded).with_context(|| {
        format!(
            "the preset is saved, but is not confirmed. Until {fix}, running servers keep their rules, \
             and in new ones each call will ask you"
        )
    })?;
    if is_confirmed {
        eprintln!("{IN_FORCE}");
    } else if loaded.preset.rules.approval != Approval::Deny {
        eprintln!(
            "Its prompts will say that it is new or changed until you run {fix}. Running servers wait for that too."
        );
    }
    Ok(())
}

/// Returns whether the preset is confirmed now.
fn confirm_if_due(context: &Context, versions: &Versions, loaded: &Arc<LoadedPreset>) -> Result<bool> {
    let admin = if loaded.preset.needs_seal() { Some(context.admin_with_store()?) } else { context.admin().ok() };
    let Some(mut admin) = admin else { return Ok(false) };
    let proposal = proposal_for(&admin, versions, loaded)?;
    if proposal.presets.is_empty() {
        return Ok(true);
    }
    let is_due = is_confirmation_due(&admin, loaded);
    if is_due {
        admin.confirm(proposal)?;
    }
    Ok(is_due)
}
