//! What is known of a preset's seal, and narrowing a preset.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use state::audit::Position;
use state::home::Home;
use state::lock::{InForce, Narrowing};
use state::seals::{Seals, StagedSeal};
use vault::{Catalog, LoadedPreset};

use crate::admin::Admin;

/// A preset on either side of an edit.
#[derive(Clone, Copy)]
pub struct Edited<'a> {
    pub before: &'a LoadedPreset,
    pub after: &'a LoadedPreset,
    /// The one that `after` is from.
    pub catalog: &'a Catalog,
}

impl Admin<'_> {
    /// Tells of each preset whether its seal holds.
    pub fn seal_checker(&self) -> Result<impl Fn(&LoadedPreset) -> bool> {
        let seals = self.seals()?;
        Ok(move |loaded: &LoadedPreset| seals.holds(&self.keys, loaded))
    }

    /// The version that the seal covers. It is not the catalog's own after an edit that nobody has confirmed.
    pub fn confirmed_version(&self, catalog: &Catalog, name: &str) -> Result<Option<Arc<LoadedPreset>>> {
        let is_sealed = self.seal_checker()?;
        let in_file = catalog.presets.iter().chain(&catalog.guards).find(|loaded| loaded.name() == name);
        let mut versions = in_file.cloned().into_iter().chain(catalog.published(name).ok());
        Ok(versions.find(|version| is_sealed(version)))
    }

    /// The presets that were once confirmed, and not taken away since.
    pub fn once_confirmed(&self) -> Result<Vec<String>> {
        Ok(self.seals()?.preset_names())
    }

    /// When the preset was last revoked, unless it was confirmed since.
    pub fn revoked_at(&self, name: &str) -> Result<Option<Timestamp>> {
        Ok(self.log.narrowings(&self.keys, &Position::default())?.revoked_at.remove(name))
    }
}

/// A seal passes to a version that allows no more.
fn stage(home: &Home, admin: Option<&Admin<'_>>, edited: Edited<'_>) -> Result<StagedSeal> {
    let file = edited.catalog.file_to_publish(edited.after, admin.map(|admin| &admin.keys))?;
    if let Some(admin) = admin
        && admin.seals()?.holds(&admin.keys, edited.before)
        && edited.after.only_narrows(edited.before)
    {
        return Seals::seal_with(home, &admin.keys, edited.after, Some(&file));
    }
    Seals::unseal_with(home, edited.after, &file)
}

/// Tells running servers. It needs neither the owner nor an open store, but without the store the seal is destroyed.
pub fn narrow(
    home: &Home,
    admin: Option<&Admin<'_>>,
    name: &str,
    how: Narrowing,
    edited: Option<Edited<'_>>,
) -> Result<InForce> {
    // A narrowing must hold even if no file can be written.
    let staged = edited.and_then(|edited| stage(home, admin, edited).ok());
    state::lock::narrow(home, admin.map(|admin| &admin.keys), name, how, staged)
}
