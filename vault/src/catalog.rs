//! The config, with the files that its presets trust.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use policy::{Config, Disabled, Preset, Server, Settings};
use protocol::text::{clip, some_of, visible};
use state::files::read_text;
use state::home::Home;
use upstream::Trust;

use crate::loaded_preset::LoadedPreset;
use crate::local_places::fill_in_places;

pub struct Catalog {
    pub presets: Vec<Arc<LoadedPreset>>,
    pub disabled: Vec<Disabled>,
    pub servers: Vec<Server>,
    /// As they are written. The ones in force are those that the owner confirmed.
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
    callers: Callers,
}

/// Whose files a transfer reads and writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    ThisUser,
    /// Their own desks fill in their directories.
    OtherUsers,
}

impl Catalog {
    pub fn read(home: &Home) -> Result<Self> {
        Self::read_for(Callers::ThisUser, home)
    }

    pub fn parse(home: &Home, text: &str) -> Result<Self> {
        Self::parse_for(Callers::ThisUser, home, text)
    }

    pub(crate) fn read_for(callers: Callers, home: &Home) -> Result<Self> {
        Self::parse_for(callers, home, &read_text(&home.config_file())?.unwrap_or_default())
    }

    fn parse_for(callers: Callers, home: &Home, text: &str) -> Result<Self> {
        let config = Config::parse(text).map_err(|problem| anyhow!("{}: {problem}", home.config_file().display()))?;
        let settings = match config.settings {
            Ok(settings) => with_certificates(home, settings).map_err(|error| format!("{error:#}")),
            Err(problem) => Err(problem),
        };
        let mut catalog = Self {
            presets: Vec::new(),
            disabled: config.disabled,
            servers: config.servers,
            settings,
            allow_missing_seccomp: config.allow_missing_seccomp,
            warnings: config.warnings,
            callers,
        };
        catalog.load_all(home, config.presets);
        Ok(catalog)
    }

    fn load_all(&mut self, home: &Home, mut waiting: Vec<Preset>) {
        let order: HashMap<String, usize> = waiting.iter().map(|preset| preset.name().to_owned()).zip(0..).collect();
        while !waiting.is_empty() {
            let preset = waiting.remove(next_to_load(&waiting));
            let name = preset.name().to_owned();
            match self.load(home, preset) {
                Ok(loaded) => self.presets.push(Arc::new(loaded)),
                Err(error) => self.disabled.push(Disabled { name, problem: format!("{error:#}") }),
            }
        }
        self.presets.sort_by_key(|loaded| order[loaded.name()]);
    }

    fn load(&self, home: &Home, mut preset: Preset) -> Result<LoadedPreset> {
        let bastion = preset.bastion_name().map(|name| self.bastion(name)).transpose()?;
        if let Some(bastion) = &bastion {
            preset.pass_through(&bastion.preset);
        }
        for name in self.settings.iter().flat_map(Settings::secrets) {
            if preset.secrets().contains(&name) {
                bail!("the secret `{name}` is the bot token or the proxy's password, which no preset may use");
            }
        }
        let trust = read_trust(home, &preset)?;
        if let Some(rules) = preset.rules.allow.local_rules_mut()
            && self.callers == Callers::ThisUser
        {
            fill_in_places(rules, Some(home))?;
        }
        Ok(LoadedPreset::new(preset, trust, bastion))
    }

    fn bastion(&self, name: &str) -> Result<Arc<LoadedPreset>> {
        match self.get(name) {
            Some(bastion) if bastion.preset.kind() == "ssh" => Ok(bastion.clone()),
            _ => bail!(
                "`jump` or `via` names `{}`, which is not a working SSH preset, or leads back here",
                visible(name)
            ),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<LoadedPreset>> {
        self.presets.iter().find(|loaded| loaded.name() == name)
    }

    /// The error says why there is no such preset.
    pub fn find(&self, name: &str) -> Result<&Arc<LoadedPreset>, String> {
        if let Some(loaded) = self.get(name) {
            return Ok(loaded);
        }
        if let Some(Disabled { problem, .. }) = self.disabled.iter().find(|disabled| disabled.name == name) {
            return Err(format!(
                "preset `{name}` is disabled: {problem}. Mend it in config.toml, then restart the server"
            ));
        }
        let known = some_of(self.presets.iter().map(|loaded| loaded.name()), 20);
        let name = visible(&clip(name, 60));
        Err(format!("there is no preset `{name}`. Presets: {known}. A server reads them when it starts"))
    }

    /// Everything in the config that its owner should hear about.
    pub fn all_warnings(&self) -> Vec<String> {
        [self.faults(), self.remarks()].concat()
    }

    /// Parts of the config that do not work.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = self.warnings.clone();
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
        for loaded in &self.presets {
            for warning in &loaded.preset.warnings {
                remarks.push(format!("preset `{}`: {warning}", loaded.name()));
            }
        }
        remarks
    }
}

/// A bastion is loaded before the presets that go through it. Where none is ready they form a circle, and all fail.
fn next_to_load(waiting: &[Preset]) -> usize {
    let is_waiting = |name: &str| waiting.iter().any(|preset| preset.name() == name);
    waiting.iter().position(|preset| !preset.bastion_name().is_some_and(is_waiting)).unwrap_or(0)
}

fn read_trust(home: &Home, preset: &Preset) -> Result<Trust> {
    let mut trust = Trust::default();
    if let Some(file) = &preset.ca_file {
        trust.set_authorities(read_ca_file(home, file)?)?;
    }
    if let Some(file) = preset.destination.known_hosts()
        && let Some(login) = preset.login()
    {
        let path = home.resolve(file);
        let known_hosts = read_text(&path).context("`known_hosts`")?.unwrap_or_default();
        trust.set_host_keys(&known_hosts, &path.to_string_lossy(), login);
    }
    Ok(trust)
}

fn with_certificates(home: &Home, mut settings: Settings) -> Result<Settings> {
    if let Some(file) = &settings.network.ca_file {
        let text = read_ca_file(home, file)?;
        upstream::check_certificates(&text)?;
        settings.network.ca_certificates = Some(text);
    }
    Ok(settings)
}

fn read_ca_file(home: &Home, file: &str) -> Result<String> {
    let path = home.resolve(file);
    read_text(&path).context("`ca_file`")?.with_context(|| format!("`ca_file` {} does not exist", path.display()))
}
