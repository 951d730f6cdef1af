//! Bringing rules that allow less to running vaults. The owner is never asked.

use anyhow::Result;
use policy::EntryId;
use state::home::Home;
use state::lock::{InForce, Narrowing};
use state::seals::{Seals, StagedSeal};
use vault::{Catalog, LoadedPreset};

use crate::admin::Admin;

/// A preset, or a server's rules, on either side of an edit.
#[derive(Clone, Copy)]
pub struct Edited<'a> {
    pub before: &'a LoadedPreset,
    pub after: &'a LoadedPreset,
    /// The config that `after` is from.
    pub catalog: &'a Catalog,
}

/// Tells running vaults that the entry allows less. Without `edited`, they give the entry up.
///
/// It works without an open store, but the entry then loses its seal.
pub fn narrow(
    home: &Home,
    admin: Option<&Admin<'_>>,
    entry: &EntryId,
    how: Narrowing,
    edited: Option<Edited<'_>>,
) -> Result<InForce> {
    // A narrowing must hold even if no file can be written.
    let staged = edited.and_then(|edited| stage(home, admin, edited).ok());
    state::lock::narrow(home, admin.map(|admin| &admin.keys), &entry.to_string(), how, staged)
}

/// The new version gets the seal only if the old version had it, and the new one allows no more.
fn stage(home: &Home, admin: Option<&Admin<'_>>, edited: Edited<'_>) -> Result<StagedSeal> {
    let file = edited.catalog.file_to_publish(edited.after, admin.map(|admin| &admin.keys))?;
    if let Some(admin) = admin
        && admin.is_sealed(edited.before)?
        && edited.after.only_narrows(edited.before)
    {
        return Seals::seal_with(home, &admin.keys, edited.after, Some(&file));
    }
    Seals::unseal_with(home, edited.after, &file)
}

impl Admin<'_> {
    /// Transfers the seal from the confirmed version to `rules`, if they were edited by hand and now allow no more.
    /// Returns whether it did. `rules` are from `catalog`.
    pub(super) fn transfer_seal_if_narrower(&self, catalog: &Catalog, rules: &LoadedPreset) -> Result<bool> {
        match self.confirmed_version(catalog, &rules.id())? {
            Some(confirmed) => self.tighten_if_narrower(Edited { before: &confirmed, after: rules, catalog }),
            None => Ok(false),
        }
    }

    /// Tightens the entry if the new version differs from the old one and allows no more. Returns whether it did.
    pub(super) fn tighten_if_narrower(&self, edited: Edited<'_>) -> Result<bool> {
        let is_narrower = !edited.after.is_same_as(edited.before) && edited.after.only_narrows(edited.before);
        if is_narrower {
            self.narrow(&edited.after.id(), Narrowing::Tighten, Some(edited))?;
        }
        Ok(is_narrower)
    }

    /// As [`narrow`], and shows its warnings.
    pub(super) fn narrow(&self, entry: &EntryId, how: Narrowing, edited: Option<Edited<'_>>) -> Result<()> {
        self.terminal.warn_of_each(narrow(self.home(), Some(self), entry, how, edited)?.warnings());
        Ok(())
    }
}
