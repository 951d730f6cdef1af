//! Which entries a command asks to confirm.

use anyhow::{Result, bail, ensure};
use policy::{EntryId, Settings};
use protocol::text::{some_of, visible};
use vault::Catalog;

use crate::entries::server_starts::ExpectedStarts;

const MOST_NAMES_IN_ERROR: usize = 20;

pub struct Selection<'a> {
    pub(super) catalog: &'a Catalog,
    /// Empty if the command selects everything.
    named: Vec<EntryId>,
    /// `None` if the command leaves servers out.
    pub(super) expected_starts: Option<ExpectedStarts<'a>>,
}

impl<'a> Selection<'a> {
    /// For `confirm`. `names` are written as [`EntryId`] displays them. With no names, it selects every entry.
    pub fn of_any_kind(catalog: &'a Catalog, names: &[String], expected_starts: ExpectedStarts<'a>) -> Result<Self> {
        let named = names.iter().map(|name| find_entry(catalog, name)).collect::<Result<_>>()?;
        Ok(Self { catalog, named, expected_starts: Some(expected_starts) })
    }

    /// For `preset confirm`, where a name stands for both a preset and a profile.
    /// With no names, it selects every preset and profile, and the settings.
    pub fn without_servers(catalog: &'a Catalog, names: &[String]) -> Result<Self> {
        let mut named = Vec::new();
        for name in names {
            if !has_profile(catalog, name) {
                ensure_is_preset(catalog, name)?;
            }
            named.extend([EntryId::preset(name), EntryId::profile(name)]);
        }
        Ok(Self { catalog, named, expected_starts: None })
    }

    /// Whether the config has nothing that this command could ever confirm, so that no store is needed.
    pub fn is_config_blank(&self) -> bool {
        let catalog = self.catalog;
        catalog.presets().next().is_none()
            && catalog.profiles.is_empty()
            && (catalog.servers.is_empty() || self.expected_starts.is_none())
            && catalog.settings.as_ref().is_ok_and(|settings| *settings == Settings::default())
    }

    pub(super) fn has_no_names(&self) -> bool {
        self.named.is_empty()
    }

    pub(super) fn names(&self, entry: &EntryId) -> bool {
        self.named.contains(entry)
    }

    pub(super) fn includes(&self, entry: &EntryId) -> bool {
        let is_left_out = matches!(entry, EntryId::Server(_)) && self.expected_starts.is_none();
        self.names(entry) || (self.has_no_names() && !is_left_out)
    }
}

/// If the name is that of another kind of entry, the error gives the command that confirms that entry.
fn ensure_is_preset(catalog: &Catalog, name: &str) -> Result<()> {
    let mut readings = [EntryId::preset(name), EntryId::server(name), EntryId::parse(name)].into_iter();
    match readings.find(|entry| catalog.has_entry(entry)) {
        Some(EntryId::Preset(_)) | None => catalog.find(name).map(drop).map_err(anyhow::Error::msg),
        Some(entry) => {
            bail!("`{name}` is not a preset. To confirm {}, run `mcp-warden confirm {entry}`", entry.in_words())
        }
    }
}

fn find_entry(catalog: &Catalog, text: &str) -> Result<EntryId> {
    // A preset can have any name, even `settings`.
    let is_preset = catalog.has_entry(&EntryId::preset(text));
    let entry = if is_preset { EntryId::preset(text) } else { EntryId::parse(text) };
    match &entry {
        EntryId::Preset(name) => {
            if !is_preset && catalog.find_server(name).is_ok() {
                bail!("`{name}` is a server. Name it as {}", EntryId::server(name));
            }
            if !is_preset && has_profile(catalog, name) {
                bail!("`{name}` is a profile. Name it as {}", EntryId::profile(name));
            }
            catalog.find(name).map_err(anyhow::Error::msg)?;
        }
        EntryId::Server(name) => {
            catalog.find_server(name)?;
        }
        EntryId::Profile(name) => {
            let known = some_of(catalog.profiles.iter().map(|profile| &profile.name), MOST_NAMES_IN_ERROR);
            ensure!(has_profile(catalog, name), "there is no profile `{}`. Profiles: {known}", visible(name));
        }
        EntryId::Settings => {}
    }
    Ok(entry)
}

fn has_profile(catalog: &Catalog, name: &str) -> bool {
    catalog.profiles.iter().any(|profile| profile.name == name)
}
