//! `preset confirm`.

use admin::Admin;
use anyhow::{Result, ensure};
use policy::{Preset, missing_secret};
use vault::Catalog;

use crate::context::Context;
use crate::output::{warn, warn_of_each};
use crate::unconfirmed::unconfirmed;

const SETTINGS: &str = "the approval and network settings";

/// How the run's questions came out.
#[derive(Default)]
struct Outcomes {
    asked: usize,
    refused: usize,
}

/// With no names, everything that is new or changed is confirmed, the settings too.
pub fn run(context: &Context, names: &[String]) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    warn_of_each(catalog.all_warnings());
    for name in names {
        catalog.find(name).map_err(anyhow::Error::msg)?;
    }
    let is_blank =
        catalog.presets.is_empty() && catalog.settings.as_ref().is_ok_and(|settings| *settings == Default::default());
    if is_blank && state::store::store_kind(&context.home)?.is_none() {
        eprintln!("Nothing to confirm.");
        return Ok(());
    }
    let mut admin = context.admin_with_store()?;
    let mut outcomes = Outcomes::default();
    let wanted = if names.is_empty() { unconfirmed(&admin, &catalog)? } else { names.to_vec() };
    for loaded in &catalog.presets {
        let name = loaded.preset.name();
        if !wanted.iter().any(|wanted| wanted == name) {
            continue;
        }
        warn_of_missing_secrets(&admin, &loaded.preset);
        if !admin.seal_checker()?(loaded) {
            outcomes.report(&format!("preset `{name}`"), admin.confirm_preset(loaded));
        }
    }
    // Last, so that one run asks all its questions in one place.
    match &catalog.settings {
        Ok(settings) if names.is_empty() && settings != admin.settings_in_force() => {
            outcomes.report(SETTINGS, admin.confirm_settings(settings));
        }
        Err(problem) if names.is_empty() => outcomes.report(SETTINGS, Err(anyhow::anyhow!("{problem}"))),
        _ => warn_of_each(admin.warnings(&catalog)),
    }
    if outcomes.asked == 0 {
        eprintln!("Nothing to confirm.");
    }
    ensure!(outcomes.refused == 0, "{} of {} not confirmed", outcomes.refused, outcomes.asked);
    Ok(())
}

fn warn_of_missing_secrets(admin: &Admin<'_>, preset: &Preset) {
    for secret in preset.secrets() {
        if matches!(admin.has_secret(secret), Ok(false)) {
            warn(format!("preset `{}`: {}", preset.name(), missing_secret(secret)));
        }
    }
}

impl Outcomes {
    fn report(&mut self, subject: &str, outcome: Result<()>) {
        self.asked += 1;
        match outcome {
            Ok(()) => eprintln!("Confirmed {subject}."),
            Err(error) => {
                eprintln!("Not confirmed: {subject}: {error:#}");
                self.refused += 1;
            }
        }
    }
}
