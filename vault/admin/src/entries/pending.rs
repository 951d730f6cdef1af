//! What every kind of entry provides while it waits for the owner's confirmation.

use anyhow::Result;
use config::Change;
use policy::{Effect, EntryId};
use protocol::prompt::Field;
use state::audit::{Decision, Record};

use crate::admin::Admin;
use crate::consent::Presence;

/// One version of an entry that the owner has not confirmed yet.
///
/// It holds everything that is shown and then sealed. A later edit of config.toml is therefore never sealed with it.
pub(super) trait Pending {
    fn id(&self) -> EntryId;

    /// All that a seal would cover, or how that differs from the confirmed version.
    fn describe(&self, admin: &Admin<'_>, layout: Layout) -> Result<Description>;

    fn presence(&self) -> Presence {
        Presence::Optional
    }

    /// The control record of the confirmation, before its decision is known.
    fn record(&self, admin: &Admin<'_>) -> Record;

    /// The entry whose change would be undone by sealing this version.
    /// `changed` names the rules that other commands have confirmed, narrowed or withdrawn while the prompt was open.
    fn conflict_with(&self, _admin: &Admin<'_>, _changed: &[String]) -> Result<Option<EntryId>> {
        Ok(None)
    }

    /// Stages the entry's files, and writes the control records that bring them into force.
    fn seal(&self, admin: &Admin<'_>, decision: Decision) -> Result<()>;

    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool>;
}

/// Whether an entry has the prompt to itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Alone,
    /// The entry's lines must say which entry they are about.
    AmongOthers,
}

/// An entry's part of a prompt. The prompt shows the `widening` lines of all its entries first.
/// Among other entries, each of the two lists starts with a line that names the entry.
#[derive(Default)]
pub(super) struct Description {
    /// The question of a prompt about this entry alone, such as "trust the preset github".
    pub question: String,
    pub widening: Vec<Field>,
    pub narrowing: Vec<Field>,
}

pub(super) fn describe_change(change: Change) -> Field {
    match change.effect {
        Effect::Widens => Field::new("Widens", change.text),
        Effect::Narrows => Field::new("Narrows", change.text),
    }
}
