//! Asking the owner once about any number of pending entries, and sealing them after a yes.

use anyhow::{Result, bail};
use policy::EntryId;
use protocol::failure::{Code, Failure};
use protocol::prompt::Prompt;
use protocol::text::some_of;
use state::audit::{Decision, Generation};

use super::pending::{Description, Layout, Pending};
use crate::admin::Admin;
use crate::consent::Presence;

const MOST_NAMES_IN_TITLE: usize = 5;

/// The owner's yes to exactly these versions. Only [`Admin::ask_about`] makes one.
#[must_use]
pub(super) struct Approved<'a> {
    entries: &'a [&'a dyn Pending],
    decision: Decision,
}

impl Approved<'_> {
    /// Seals the entries in their order. Running vaults load each one before their next call.
    pub fn seal(self, admin: &Admin<'_>) -> Result<()> {
        self.entries.iter().try_for_each(|entry| entry.seal(admin, self.decision))
    }
}

impl Admin<'_> {
    pub(super) fn ask_and_seal(&self, entries: &[&dyn Pending]) -> Result<()> {
        self.ask_about(entries)?.seal(self)
    }

    /// Shows all the entries in one prompt. A refusal is recorded for each entry, and returned as the error.
    pub(super) fn ask_about<'a>(&self, entries: &'a [&'a dyn Pending]) -> Result<Approved<'a>> {
        let asked_in = self.log.generation()?;
        let prompt = self.prompt_for(entries)?;
        let presence = entries.iter().map(|entry| entry.presence()).max().unwrap_or(Presence::Optional);
        let answer = if entries.iter().any(|entry| entry.id() == EntryId::Settings) {
            self.ask_about_settings(prompt, presence)
        } else {
            self.ask(self.bot_in_force(), prompt, presence)
        };
        let failure = match answer {
            Ok(decision) => match self.conflict_since(asked_in, entries)? {
                None => return Ok(Approved { entries, decision }),
                Some(changed) => refusal_for_conflict(&changed),
            },
            Err(failure) => failure,
        };
        for entry in entries {
            self.record(entry.record(self).not_approved(Decision::of(failure.code), &failure.reason))?;
        }
        bail!(failure.reason)
    }

    fn conflict_since(&self, asked_in: Generation, entries: &[&dyn Pending]) -> Result<Option<EntryId>> {
        let endings = self.log.endings_since(asked_in)?;
        let changed = [endings.withdrawn, endings.changed].concat();
        for entry in entries {
            if let Some(conflict) = entry.conflict_with(self, &changed)? {
                return Ok(Some(conflict));
            }
        }
        Ok(None)
    }

    fn prompt_for(&self, entries: &[&dyn Pending]) -> Result<Prompt> {
        let layout = if entries.len() == 1 { Layout::Alone } else { Layout::AmongOthers };
        // The settings come first, since they decide who answers every later prompt.
        let mut entries = entries.to_vec();
        entries.sort_by_key(|entry| entry.id() != EntryId::Settings);

        let mut all = Description::default();
        for entry in &entries {
            let description = entry.describe(self, layout)?;
            all.question = description.question;
            all.widening.extend(description.widening);
            all.narrowing.extend(description.narrowing);
        }
        if layout == Layout::AmongOthers {
            all.question = question_about_several(entries.iter().map(|entry| entry.id()).collect());
        }
        let prompt = Prompt::new(&format!("mcp-warden: {}?", all.question));
        Ok(prompt.with_fields(all.widening).with_fields(all.narrowing))
    }
}

fn question_about_several(entries: Vec<EntryId>) -> String {
    let named = entries.iter().filter(|entry| **entry != EntryId::Settings);
    let names = some_of(named.map(EntryId::to_string), MOST_NAMES_IN_TITLE);
    if entries.contains(&EntryId::Settings) {
        format!("trust {names}, and use new approval and network settings")
    } else if entries.iter().all(|entry| matches!(entry, EntryId::Preset(_))) {
        format!("trust the presets {names}")
    } else {
        format!("trust {names}")
    }
}

fn refusal_for_conflict(changed: &EntryId) -> Failure {
    let subject = changed.in_words();
    let reason = format!("{subject} changed meanwhile, and this yes would undo that. Run the command again");
    Failure::new(Code::Refused, reason)
}
