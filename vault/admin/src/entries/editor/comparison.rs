//! Comparing an edit with the config before it and with the confirmed version, to tell whether it needs the owner.

use std::sync::Arc;

use anyhow::Result;
use policy::EntryId;
use state::home::Home;
use vault::{Catalog, LoadedPreset};

use crate::edit::{ConfigEdit, EntryEdit};
use crate::entries::narrowing::Edited;

/// An edit of one entry. A preset's may be applied twice: to config.toml, and to a copy of the confirmed version.
pub type Change<'a> = &'a dyn Fn(&mut EntryEdit<'_>) -> Result<()>;

/// The config on either side of an edit.
pub(super) struct Versions {
    pub before: Catalog,
    pub after: Catalog,
}

impl Versions {
    pub fn of(edit: &ConfigEdit) -> Result<Self> {
        Ok(Self { before: edit.before.clone(), after: edit.after()? })
    }

    /// The presets that tunnel through `bastion`. Their seals cover it too.
    pub fn dependents_of(&self, bastion: &EntryId) -> Vec<&LoadedPreset> {
        let presets = self.after.presets().map(Arc::as_ref);
        presets.filter(|loaded| loaded.with_bastions().skip(1).any(|hop| hop.id() == *bastion)).collect()
    }

    /// `None` unless the entry is valid on both sides.
    pub fn edited(&self, entry: &EntryId) -> Option<Edited<'_>> {
        Some(Edited { before: self.before.rules_of(entry)?, after: self.after.rules_of(entry)?, catalog: &self.after })
    }
}

/// What running vaults are given after an edit that needs no approval.
pub(super) enum Narrower {
    /// The edited entry, which allows no more than config.toml did before the edit.
    ThanFile,
    /// The edited entry, which allows no more than this confirmed version. config.toml had an unconfirmed edit.
    ThanConfirmed(Arc<LoadedPreset>),
    /// A copy of the confirmed version with the same edit. config.toml has another edit that is still unconfirmed.
    ConfirmedCopy(Box<Versions>),
}

/// One edit of one entry, and what it is compared with.
pub(super) struct Comparison<'a> {
    pub home: &'a Home,
    pub entry: &'a EntryId,
    pub versions: &'a Versions,
    /// The version that the seal covers. `None` if there is no seal, or the store is closed.
    pub confirmed: Option<Arc<LoadedPreset>>,
    pub change: Change<'a>,
    /// Whether the command can only ever narrow, as `deny` does.
    pub is_known_to_narrow: bool,
}

impl Comparison<'_> {
    /// `None` if the edit needs the owner.
    pub fn narrower(&self) -> Option<Narrower> {
        let Edited { before, after, .. } = self.versions.edited(self.entry)?;
        let narrows_file = after.only_narrows(before);
        // The file may have this edit already, from a widening command that was cut short. Its repetition must ask.
        let may_repeat_widening = after.is_same_as(before) && !self.is_known_to_narrow;

        let Some(confirmed) = self.confirmed.as_ref().filter(|confirmed| !confirmed.is_same_as(before)) else {
            // A yes to a server's rules alone would not confirm a new server, so a repetition does not ask for one.
            let must_ask = may_repeat_widening && matches!(self.entry, EntryId::Preset(_));
            return (narrows_file && !must_ask).then_some(Narrower::ThanFile);
        };
        // From here on, config.toml had an unconfirmed edit before this one.
        if after.only_narrows(confirmed) {
            return Some(Narrower::ThanConfirmed(confirmed.clone()));
        }
        if !narrows_file {
            return None;
        }
        match self.edit_a_copy_of(confirmed) {
            Some(copy) => {
                let narrows_confirmed = copy.after.rules_of(self.entry)?.only_narrows(confirmed);
                narrows_confirmed.then(|| Narrower::ConfirmedCopy(Box::new(copy)))
            }
            None => (!may_repeat_widening).then_some(Narrower::ThanFile),
        }
    }

    /// `None` if the confirmed version cannot be written as a config again. That is so for a server's rules, which are
    /// only a part of its table, and for a preset that trusts a file which has changed since.
    fn edit_a_copy_of(&self, confirmed: &LoadedPreset) -> Option<Versions> {
        let text = confirmed.with_bastions().map(|loaded| config::preset_to_toml(&loaded.preset)).collect();
        let mut edit = ConfigEdit::of_text(self.home, text).ok()?;
        if !edit.before.rules_of(self.entry)?.is_same_as(confirmed) {
            return None;
        }
        // The edit fails where it removes something that only config.toml has. The copy then needs no change.
        let _ = (self.change)(&mut EntryEdit::new(&mut edit, self.entry));
        Versions::of(&edit).ok().filter(|copy| copy.after.rules_of(self.entry).is_some())
    }
}
