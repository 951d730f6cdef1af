//! The config, with the files that its presets trust.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Config, Disabled};
use policy::{EntryId, Profile, Server, Settings};
use protocol::text::{clip, some_of, visible};
use state::home::Home;
use state::keys::Keys;
use state::published::Published;
use state::staged::NewFile;

use crate::rules::loaded_preset::LoadedPreset;
use crate::rules::loader::{Callers, Loader};
use crate::rules::published_keys;

#[derive(Clone)]
pub struct Catalog {
    /// The presets and the servers' rules. No two have the same stored name.
    pub rules: Vec<Arc<LoadedPreset>>,
    /// The presets that have a fault.
    pub disabled: Vec<Disabled>,
    pub servers: Vec<Server>,
    pub disabled_servers: Vec<Disabled>,
    pub profiles: Vec<Profile>,
    pub disabled_profiles: Vec<Disabled>,
    /// The settings as config.toml has them. The settings in force are the ones that the owner confirmed.
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
    /// See [`Config::may_hide_entries`].
    pub may_hide_entries: bool,
    loader: Loader,
}

impl Catalog {
    pub fn read(home: &Home) -> Result<Self> {
        Self::read_for(Callers::ThisUser, home)
    }

    pub fn parse(home: &Home, text: &str) -> Result<Self> {
        Self::parse_for(Callers::ThisUser, home, text)
    }

    pub(crate) fn read_for(callers: Callers, home: &Home) -> Result<Self> {
        Self::parse_for(callers, home, &textfile::read(&home.config_file())?.unwrap_or_default())
    }

    fn parse_for(callers: Callers, home: &Home, text: &str) -> Result<Self> {
        let config = Config::parse(text).map_err(|problem| anyhow!("{}: {problem}", home.config_file().display()))?;
        let settings = match config.settings {
            Ok(settings) => with_certificates(home, settings).map_err(|error| format!("{error:#}")),
            Err(problem) => Err(problem),
        };
        let reserved_secrets = settings.iter().flat_map(Settings::secrets).map(str::to_owned).collect();
        let loader = Loader { home: home.clone(), callers, reserved_secrets };
        let loaded = loader.load_all(config.presets, &|file| textfile::read(&home.resolve(file)));
        let mut catalog = Self {
            rules: loaded.presets,
            disabled: [config.disabled, loaded.disabled].concat(),
            servers: Vec::new(),
            disabled_servers: config.disabled_servers,
            profiles: config.profiles,
            disabled_profiles: config.disabled_profiles,
            settings,
            allow_missing_seccomp: config.allow_missing_seccomp,
            warnings: config.warnings,
            may_hide_entries: config.may_hide_entries,
            loader,
        };
        for server in config.servers {
            match catalog.load_server_rules(&server) {
                Ok(()) => catalog.servers.push(server),
                Err(problem) => {
                    catalog.disabled_servers.push(Disabled { name: server.name, problem });
                }
            }
        }
        Ok(catalog)
    }

    fn load_server_rules(&mut self, server: &Server) -> Result<(), String> {
        let guard = &server.rules;
        if self.get(guard.name()).is_some() {
            return Err(format!("a preset has the name `{}`, which its rules need. Rename one", guard.name()));
        }
        let home = &self.loader.home;
        let loaded = self.loader.load_all(vec![guard.clone()], &|file| textfile::read(&home.resolve(file)));
        self.rules.extend(loaded.presets);
        loaded.disabled.into_iter().next().map_or(Ok(()), |disabled| Err(disabled.problem))
    }

    /// The rules of a preset or a server. Other kinds of entry have none.
    pub fn rules_of(&self, entry: &EntryId) -> Option<&Arc<LoadedPreset>> {
        self.rules.iter().find(|loaded| loaded.id() == *entry)
    }

    /// As `rules_of`, with an error that says why there are none.
    pub fn find_rules(&self, entry: &EntryId) -> Result<&Arc<LoadedPreset>> {
        match entry {
            EntryId::Preset(name) => return self.find(name).map_err(anyhow::Error::msg),
            EntryId::Server(name) => {
                self.find_server(name)?;
            }
            EntryId::Profile(_) | EntryId::Settings => {}
        }
        self.rules_of(entry).with_context(|| format!("the rules of {} did not load", entry.in_words()))
    }

    /// The error says why there is no such server.
    pub fn find_server(&self, name: &str) -> Result<&Server> {
        if let Some(server) = self.servers.iter().find(|server| server.name == name) {
            return Ok(server);
        }
        if let Some(Disabled { problem, .. }) = self.disabled_servers.iter().find(|disabled| disabled.name == name) {
            bail!("server `{name}` is disabled: {problem}");
        }
        let known = some_of(self.servers.iter().map(|server| &server.name), 20);
        bail!("there is no server `{}`. Servers: {known}", visible(name))
    }

    pub fn presets(&self) -> impl Iterator<Item = &Arc<LoadedPreset>> {
        self.rules.iter().filter(|loaded| loaded.is_preset())
    }

    /// A preset or a server's rules, by the name that calls and the log use.
    pub fn by_stored_name(&self, name: &str) -> Option<&Arc<LoadedPreset>> {
        self.rules.iter().find(|loaded| loaded.name() == name)
    }

    /// The version of a preset that a command last published. Anyone could have written it, so check its seal.
    pub fn published(&self, name: &str) -> Result<Arc<LoadedPreset>> {
        let known: Vec<_> = self.rules.iter().map(|loaded| &loaded.preset).collect();
        self.loader.load_published(&Published::read(&self.loader.home, name)?, name, &known)
    }

    /// The file from which running vaults load these rules, with the files that the rules trust.
    pub fn file_to_publish(&self, loaded: &LoadedPreset, keys: Option<&Keys>) -> Result<NewFile> {
        let is_stored = |secret: &str| keys.is_some_and(|keys| keys.has_secret(secret));
        let home = &self.loader.home;
        let mut published = Published { name: loaded.name().to_owned(), presets: Vec::new(), files: BTreeMap::new() };
        for LoadedPreset { preset, .. } in loaded.with_bastions() {
            published.presets.push(published_keys::withhold(preset, &is_stored));
            for file in preset.trusted_files() {
                published.files.extend(textfile::read(&home.resolve(file))?.map(|text| (file.to_owned(), text)));
            }
        }
        let own: Vec<_> = loaded.with_bastions().map(|loaded| &loaded.preset).collect();
        let is_same = self.loader.load_published(&published, loaded.name(), &own)?.is_same_as(loaded);
        ensure!(is_same, "a file that preset `{}` trusts changed meanwhile. Run the command again", loaded.name());
        published.to_file()
    }

    /// Adds an entry's rules, or replaces their earlier version.
    pub(crate) fn insert(&mut self, loaded: Arc<LoadedPreset>) {
        self.disabled.retain(|disabled| disabled.name != loaded.name());
        match self.rules.iter_mut().find(|earlier| earlier.name() == loaded.name()) {
            Some(earlier) => *earlier = loaded,
            None => self.rules.push(loaded),
        }
    }

    /// The secrets that the entry's upstream was started with, and so holds by itself.
    pub(crate) fn secrets_held_by(&self, loaded: &LoadedPreset) -> Vec<String> {
        let entry = loaded.id();
        let server = self.servers.iter().find(|server| EntryId::server(&server.name) == entry);
        server.into_iter().flat_map(Server::secrets).collect()
    }

    /// The preset of this name. It is never a server's rules.
    pub fn get(&self, name: &str) -> Option<&Arc<LoadedPreset>> {
        self.presets().find(|loaded| loaded.name() == name)
    }

    /// The error says why there is no such preset.
    pub fn find(&self, name: &str) -> Result<&Arc<LoadedPreset>, String> {
        self.get(name).ok_or_else(|| self.why_no_preset(name, |_| true))
    }

    /// Whether config.toml has the entry, be it loaded or disabled. The settings always exist, if only as defaults.
    pub fn has_entry(&self, entry: &EntryId) -> bool {
        let is_among = |disabled: &[Disabled]| disabled.iter().any(|disabled| disabled.name == entry.name());
        match entry {
            EntryId::Preset(name) => self.get(name).is_some() || is_among(&self.disabled),
            EntryId::Server(name) => {
                self.servers.iter().any(|server| server.name == *name) || is_among(&self.disabled_servers)
            }
            EntryId::Profile(name) => {
                self.profiles.iter().any(|profile| profile.name == *name) || is_among(&self.disabled_profiles)
            }
            EntryId::Settings => true,
        }
    }

    /// Why a session has no such preset. Unlike a command, a session does not see what config.toml has gained since.
    pub(crate) fn absence_of(&self, name: &str, is_visible: impl Fn(&LoadedPreset) -> bool) -> String {
        let reason = self.why_no_preset(name, is_visible);
        if self.disabled.iter().any(|disabled| disabled.name == name) {
            return reason;
        }
        format!("{reason}. A new one appears once the user has run `mcp-warden preset confirm`")
    }

    /// Why there is no such preset among those that `is_visible` lets its caller know of.
    fn why_no_preset(&self, name: &str, is_visible: impl Fn(&LoadedPreset) -> bool) -> String {
        if let Some(Disabled { problem, .. }) = self.disabled.iter().find(|disabled| disabled.name == name) {
            return format!(
                "preset `{name}` is disabled: {problem}. Mend it in config.toml, then run `mcp-warden preset confirm`"
            );
        }
        let visible_presets = self.presets().filter(|loaded| is_visible(loaded));
        let known = some_of(visible_presets.map(|loaded| loaded.name()), 20);
        let name = visible(&clip(name, 60));
        format!("there is no preset `{name}`. Presets: {known}")
    }

    /// One line for each disabled server.
    pub fn server_faults(&self) -> Vec<String> {
        self.disabled_servers
            .iter()
            .map(|Disabled { name, problem }| format!("server `{name}` is disabled: {problem}"))
            .collect()
    }

    /// The faults and the remarks.
    pub fn all_warnings(&self) -> Vec<String> {
        [self.faults(), self.remarks()].concat()
    }

    /// Parts of the config that do not work.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = [self.warnings.clone(), self.server_faults()].concat();
        if let Err(problem) = &self.settings {
            faults.push(format!("[approval] and [network] are ignored: {problem}"));
        }
        for Disabled { name, problem } in &self.disabled {
            faults.push(format!("preset `{}` is disabled: {problem}", visible(name)));
        }
        faults
    }

    /// Presets that work, but perhaps not as meant.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for loaded in self.presets() {
            for warning in &loaded.preset.warnings {
                remarks.push(format!("preset `{}`: {warning}", loaded.name()));
            }
        }
        remarks
    }
}

fn with_certificates(home: &Home, mut settings: Settings) -> Result<Settings> {
    if let Some(file) = &settings.network.ca_file {
        let path = home.resolve(file);
        let text = textfile::read(&path)
            .context("`ca_file`")?
            .with_context(|| format!("`ca_file` {} does not exist", path.display()))?;
        upstream::check_certificates(&text)?;
        settings.network.ca_certificates = Some(text);
    }
    Ok(settings)
}
