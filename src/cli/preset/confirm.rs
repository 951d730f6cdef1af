//! `preset confirm`.

use anyhow::{Result, ensure};
use vault::catalog::Catalog;

use crate::context::Context;
use crate::output::warn;
use crate::unconfirmed::unconfirmed;

pub fn run(context: &Context, names: &[String]) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    catalog.all_warnings().into_iter().for_each(warn);
    for name in names {
        catalog.find(name).map_err(anyhow::Error::msg)?;
    }
    let is_blank =
        catalog.entries.is_empty() && catalog.settings.as_ref().is_ok_and(|settings| *settings == Default::default());
    if is_blank && vault::admin::store_kind(&context.home)?.is_none() {
        eprintln!("Nothing to confirm.");
        return Ok(());
    }
    let mut admin = context.admin_with_store()?;
    let mut outcomes = Vec::new();
    let mut report = |what: String, outcome: Result<()>| {
        match &outcome {
            Ok(()) => eprintln!("Confirmed {what}."),
            Err(error) => eprintln!("Not confirmed: {what}: {error:#}"),
        }
        outcomes.push(outcome.is_ok());
    };
    let wanted = if names.is_empty() { unconfirmed(&admin, &catalog)? } else { names.to_vec() };
    for entry in catalog.entries.iter().filter(|entry| wanted.iter().any(|name| name == entry.preset.name())) {
        for secret in entry.preset.secrets().into_iter().filter(|secret| matches!(admin.has_secret(secret), Ok(false)))
        {
            warn(format!("preset `{}`: {}", entry.preset.name(), protocol::config::missing_secret(secret)));
        }
        if !admin.seal_checker()?(entry) {
            report(format!("preset `{}`", entry.preset.name()), admin.confirm_preset(entry));
        }
    }
    // Last, so that one run asks all its questions in one place.
    let what = || "the approval and network settings".to_owned();
    match &catalog.settings {
        Ok(settings) if names.is_empty() && settings != admin.settings_in_force() => {
            report(what(), admin.confirm_settings(settings))
        }
        Err(problem) if names.is_empty() => report(what(), Err(anyhow::anyhow!("{problem}"))),
        _ => admin.warnings(&catalog).into_iter().for_each(warn),
    }
    if outcomes.is_empty() {
        eprintln!("Nothing to confirm.");
    }
    let refused = outcomes.iter().filter(|confirmed| !**confirmed).count();
    ensure!(refused == 0, "{refused} of {} not confirmed", outcomes.len());
    Ok(())
}
