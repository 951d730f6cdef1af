//! What follows an edit of a preset: widening needs the owner, and narrowing never does.

use admin::Edited;
use anyhow::{Context as _, Result, bail, ensure};
use policy::{Approval, Preset, missing_secret};
use protocol::text::shell_word;
use state::lock::Narrowing;
use toml_edit::Table;
use vault::LoadedPreset;
use vault::owner::Channel;

use crate::context::Context;
use crate::edit::ConfigEdit;
use crate::output::warn;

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

/// Writes nothing unless the preset is valid.
pub fn add(context: &Context, name: &str, table: Table, how: Adding) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    if edit.has("preset", name) {
        ensure!(
            how.replace,
            "there already is a preset `{name}`. Choose another name or remove it first. `scaffold` and `from-openapi` replace it with --force"
        );
        edit.remove("preset", name)?;
    }
    edit.append("preset", table)?;
    let after = edit.after()?;
    let loaded = valid(&after, name)?;
    for secret in missing_secrets(context, &loaded.preset)? {
        let cure = missing_secret(secret);
        ensure!(!how.needs_secrets, "{cure}, then add the preset");
        warn(cure);
    }
    edit.save()?;
    eprintln!("Added preset `{name}`. Servers see it when they next start.");
    loaded.preset.warnings.iter().for_each(|warning| warn(format!("preset `{name}`: {warning}")));
    seal(context, loaded)
}

/// Saves an edit that may go either way.
pub fn adjust(
    context: &Context,
    name: &str,
    done: &str,
    change: impl FnOnce(&mut ConfigEdit) -> Result<()>,
) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    change(&mut edit)?;
    let (before, after) = (edit.before.get(name).cloned(), edit.after()?);
    let after = valid(&after, name)?;
    edit.save()?;
    eprintln!("{done} Restart running servers to apply it.");
    match before.filter(|before| before.preset.canonical != after.preset.canonical && after.only_narrows(before)) {
        Some(before) => admin::narrow(
            &context.home,
            context.admin().ok().as_ref(),
            name,
            Narrowing::Tighten,
            Some(Edited { before: &before, after }),
        )
        .map(|narrowed| narrowed.warnings().into_iter().for_each(warn)),
        None => seal(context, after),
    }
}

/// Takes a preset away from running servers, even if the config cannot be read or written.
pub fn withdraw(
    context: &Context,
    name: &str,
    how: Narrowing,
    done: &str,
    change: impl FnOnce(&mut ConfigEdit) -> Result<()>,
) -> Result<()> {
    let mut entries = None;
    let saved = ConfigEdit::begin(&context.home).and_then(|mut edit| {
        change(&mut edit)?;
        let both = edit.before.get(name).cloned().zip(edit.after()?.get(name).cloned());
        edit.save().map(|()| entries = both)
    });
    let change = entries.as_ref().map(|(before, after)| Edited { before, after });
    admin::narrow(&context.home, change.and_then(|_| context.admin().ok()).as_ref(), name, how, change)?
        .warnings()
        .into_iter()
        .for_each(warn);
    saved.map_err(|error| {
        anyhow::anyhow!(
            "{error:#}. config.toml is unchanged, but no running server will use a preset of exactly this name"
        )
    })?;
    eprintln!("{done} Its calls under way have been ended, and running servers refuse new ones.");
    Ok(())
}

pub fn valid<'a>(catalog: &'a vault::Catalog, name: &str) -> Result<&'a LoadedPreset> {
    match catalog.disabled.iter().find(|disabled| disabled.name == name) {
        Some(disabled) => bail!("nothing was changed, as preset `{name}` would not be valid: {}", disabled.problem),
        None => Ok(catalog.find(name).map_err(anyhow::Error::msg)?),
    }
}

/// None are reported while the store is closed, since that cannot be told.
pub fn missing_secrets<'a>(context: &Context, preset: &'a Preset) -> Result<Vec<&'a str>> {
    if state::store::store_kind(&context.home)?.is_none() {
        return Ok(preset.secrets());
    }
    let Ok(admin) = context.admin() else { return Ok(Vec::new()) };
    Ok(preset.secrets().into_iter().filter(|secret| matches!(admin.has_secret(secret), Ok(false))).collect())
}

/// Asks the owner only for a preset that can run a call without a prompt.
fn seal(context: &Context, loaded: &LoadedPreset) -> Result<()> {
    let cure = format!("`mcp-warden preset confirm {}`", shell_word(loaded.preset.name()));
    let admin = if loaded.preset.needs_seal() { context.admin_with_store() } else { context.admin() };
    let confirm = || {
        let admin = admin?;
        if admin.seal_checker()?(loaded) {
            return Ok(true);
        }
        let asks = loaded.preset.needs_seal() || admin.channel() == Channel::Unguarded;
        if asks { admin.confirm_preset(loaded).map(|()| true) } else { Ok(false) }
    };
    let sealed: Result<bool> = confirm();
    if loaded.preset.needs_seal() {
        sealed.with_context(|| format!("the preset is saved, but each call will ask you until {cure}"))?;
    } else if !matches!(sealed, Ok(true)) && loaded.preset.rules.approval != Approval::Deny {
        eprintln!("Its prompts will say that it is new or changed until you run {cure}.");
    }
    Ok(())
}
