//! Confirming presets and settings: one question for all of them, and then a seal for each.

use std::sync::Arc;

use anyhow::{Result, bail};
use config::describe;
use config::prompts::{self, Unconfirmed};
use policy::Settings;
use protocol::failure::{Code, Failure};
use protocol::prompt::Prompt;
use protocol::text::without_queries;
use state::audit::{Control, Decision, Generation, Record};
use state::seals::Seals;
use vault::{Catalog, LoadedPreset};

use crate::admin::Admin;
use crate::consent::Presence;

/// What the owner is asked about.
pub struct Proposal<'a> {
    /// The config before the edit that is to be confirmed, or else as it is.
    pub catalog: &'a Catalog,
    pub presets: Vec<Arc<LoadedPreset>>,
    /// New `[approval]` and `[network]` settings.
    pub settings: Option<&'a Settings>,
}

/// The owner's yes to exactly this proposal. Only [`Admin::ask_to_confirm`] makes one.
#[must_use]
pub struct Agreed<'a> {
    proposal: Proposal<'a>,
    decision: Decision,
}

impl Admin<'_> {
    pub fn confirm(&mut self, proposal: Proposal<'_>) -> Result<()> {
        let agreed = self.ask_to_confirm(proposal)?;
        self.bring_into_force(agreed)
    }

    /// A no is recorded here.
    pub fn ask_to_confirm<'a>(&mut self, proposal: Proposal<'a>) -> Result<Agreed<'a>> {
        let asked_in = self.log.generation()?;
        let prompt = self.prompt_for(&proposal)?;
        let answer = match proposal.settings {
            Some(_) => self.ask_about_settings(prompt),
            None => self.ask(self.bot_in_force(), prompt, Presence::Optional),
        };
        let failure = match answer {
            Ok(decision) => match self.changed_since(asked_in, &proposal)? {
                None => return Ok(Agreed { proposal, decision }),
                Some(name) => {
                    let reason = format!(
                        "preset `{name}` changed meanwhile, and this yes would undo that. Run the command again"
                    );
                    Failure::new(Code::Refused, reason)
                }
            },
            Err(failure) => failure,
        };
        let of_presets = proposal.presets.iter().map(|loaded| self.record_of_preset(loaded));
        for record in of_presets.chain(proposal.settings.map(record_of_settings)) {
            self.record(record.not_done(Decision::of(failure.code), &failure.reason))?;
        }
        bail!(failure.reason)
    }

    /// Running servers take each preset up before their next call.
    pub fn bring_into_force(&mut self, agreed: Agreed<'_>) -> Result<()> {
        let Agreed { proposal, decision } = agreed;
        for loaded in &proposal.presets {
            self.seal_preset(proposal.catalog, loaded, decision)?;
        }
        if let Some(settings) = proposal.settings {
            self.adopt_settings(settings, record_of_settings(settings).decided(decision))?;
        }
        Ok(())
    }

    pub(crate) fn seal_preset(&self, catalog: &Catalog, loaded: &LoadedPreset, decision: Decision) -> Result<()> {
        let seal = Seals::seal_with(
            self.home(),
            &self.keys,
            loaded,
            Some(&catalog.file_to_publish(loaded, Some(&self.keys))?),
        )?;
        self.record(self.record_of_preset(loaded).decided(decision).with_seal(&seal))
    }

    /// A preset of the proposal that another command has confirmed, narrowed or taken away.
    fn changed_since(&self, asked_in: Generation, proposal: &Proposal<'_>) -> Result<Option<String>> {
        let endings = self.log.endings_since(asked_in)?;
        let mut names = endings.withdrawn.into_iter().chain(endings.changed);
        Ok(names.find(|name| proposal.presets.iter().any(|loaded| loaded.goes_through(name))))
    }

    fn prompt_for(&self, proposal: &Proposal<'_>) -> Result<Prompt> {
        let mut presets = Vec::new();
        for loaded in &proposal.presets {
            let confirmed = self.confirmed_version(proposal.catalog, loaded.name())?;
            let changes = confirmed.map(|confirmed| loaded.changes_since(&confirmed));
            let changes = changes.filter(|changes| !changes.is_empty());
            presets.push(Unconfirmed { preset: &loaded.preset, trust: self.describe_trust(loaded), changes });
        }
        Ok(prompts::for_confirmation(&presets, proposal.settings.map(describe::settings)))
    }

    fn record_of_preset(&self, loaded: &LoadedPreset) -> Record {
        let trust = loaded.preset.inline_keys.hide_in(&self.describe_trust(loaded));
        let summary = format!("{} {}", loaded.name(), without_queries(&trust));
        Record::control(Control::ConfirmPreset, "mcp-warden", &summary)
    }

    /// Which secret goes where. A key may have been pasted where a secret's name belongs, and is then not repeated.
    pub fn describe_trust(&self, loaded: &LoadedPreset) -> String {
        describe::trust_with(&loaded.preset, &|secret| {
            let is_pasted_key = policy::looks_like_a_key(secret) && !self.keys.knows(secret);
            if is_pasted_key { "(one that is not stored)".to_owned() } else { secret.to_owned() }
        })
    }
}

fn record_of_settings(settings: &Settings) -> Record {
    let summary = Prompt::new("").with_fields(describe::settings(settings)).body().replace('\n', "; ");
    let summary = settings.secrets().fold(summary, |text, name| text.replace(name, &policy::name_unless_a_key(name)));
    Record::control(Control::ConfirmSettings, "mcp-warden", &summary)
}
