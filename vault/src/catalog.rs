//! The config, with the files that its presets trust, read once.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use protocol::config::{Config, Disabled, Preset, Server, Settings, Target};
use protocol::policy::{Allow, LocalRules, SshRules};
use protocol::text::{clip, some_of, visible};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::home::{Home, read_text};
use crate::store;
use crate::upstream::ssh::HostKeys;

pub struct Catalog {
    pub entries: Vec<Arc<Entry>>,
    pub disabled: Vec<Disabled>,
    pub servers: Vec<Server>,
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
    is_for_other_users: bool,
}

pub struct Entry {
    pub preset: Preset,
    /// The authorities in `ca_file`, which then are the only ones trusted.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    pub(crate) ca_text: Option<String>,
    pub(crate) host_keys: HostKeys,
    /// The SSH preset that it tunnels through.
    pub(crate) through: Option<Arc<Entry>>,
    /// What a seal covers: the preset and all that it trusts.
    pub(crate) digest: [u8; 32],
}

impl Entry {
    /// Whether this allows no more than `before`, and trusts the same. The files may have changed between two reads.
    pub fn only_narrows(&self, before: &Self) -> bool {
        let bastion_of = |entry: &Self| entry.through.as_ref().map(|bastion| bastion.digest);
        protocol::policy::change::only_narrows(&before.preset, &self.preset)
            && self.authorities == before.authorities
            && self.host_keys.fingerprints() == before.host_keys.fingerprints()
            && bastion_of(self) == bastion_of(before)
    }
}

impl Catalog {
    pub fn read(home: &Home) -> Result<Self> {
        Self::parse(home, &read_text(&home.config_file())?.unwrap_or_default())
    }

    pub fn parse(home: &Home, text: &str) -> Result<Self> {
        Self::parse_for(false, home, text)
    }

    pub(crate) fn parse_for(is_for_other_users: bool, home: &Home, text: &str) -> Result<Self> {
        let config = Config::parse(text).map_err(|problem| anyhow!("{}: {problem}", home.config_file().display()))?;
        let settings = config
            .settings
            .and_then(|settings| with_certificates(home, settings).map_err(|error| format!("{error:#}")));
        let mut catalog = Self {
            entries: Vec::new(),
            disabled: config.disabled,
            servers: config.servers,
            settings,
            allow_missing_seccomp: config.allow_missing_seccomp,
            warnings: config.warnings,
            is_for_other_users,
        };
        // A bastion is loaded before the presets that go through it. What is left over goes round in a circle.
        let order: HashMap<String, usize> =
            config.presets.iter().map(|preset| preset.name().to_owned()).zip(0..).collect();
        let mut waiting = VecDeque::from(config.presets);
        let next = |waiting: &mut VecDeque<Preset>| {
            let bastion_waits = |preset: &Preset| {
                bastion_of(preset).is_some_and(|name| waiting.iter().any(|other| other.name() == name))
            };
            waiting.remove(waiting.iter().position(|preset| !bastion_waits(preset)).unwrap_or(0))
        };
        while let Some(preset) = next(&mut waiting) {
            let name = preset.name().to_owned();
            match catalog.load(home, preset) {
                Ok(entry) => catalog.entries.push(Arc::new(entry)),
                Err(error) => catalog.disabled.push(Disabled { name, problem: format!("{error:#}") }),
            }
        }
        catalog.entries.sort_by_key(|entry| order[entry.preset.name()]);
        Ok(catalog)
    }

    fn load(&self, home: &Home, mut preset: Preset) -> Result<Entry> {
        let through = bastion_of(&preset).map(|name| {
            let bastion = self.get(name).filter(|bastion| matches!(bastion.preset.target, Target::Ssh(_)));
            bastion.cloned().with_context(|| {
                format!(
                    "`jump` or `via` names `{}`, which is not a working SSH preset, or leads back here",
                    visible(name)
                )
            })
        });
        let through = through.transpose()?;
        through.iter().for_each(|bastion| preset.pass_through(&bastion.preset));
        if let Some(name) =
            self.settings.iter().flat_map(Settings::secrets).find(|name| preset.secrets().contains(name))
        {
            anyhow::bail!("the secret `{name}` is the bot token or the proxy's password, which no preset may use");
        }
        let ca_text = preset.ca_file.as_ref().map(|file| read_ca_file(home, file)).transpose()?;
        let authorities = ca_text.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let host_keys = match &preset.target {
            Target::Ssh(ssh) => {
                let path = home.resolve(&ssh.known_hosts);
                HostKeys::recorded(
                    &read_text(&path).context("`known_hosts`")?.unwrap_or_default(),
                    &path.to_string_lossy(),
                    &ssh.login,
                )
            }
            _ => HostKeys::default(),
        };
        if let (Allow::Ssh(SshRules { sftp: Some(sftp), .. }), false) =
            (&mut preset.rules.allow, self.is_for_other_users)
        {
            place(&mut sftp.local, Some(home))?;
        }
        let fingerprints = host_keys.fingerprints();
        let mut parts: Vec<&[u8]> =
            [preset.canonical.as_bytes()].into_iter().chain(authorities.iter().map(AsRef::as_ref)).collect();
        parts.extend(Some(fingerprints.as_bytes()).filter(|keys| !keys.is_empty()));
        parts.extend(through.as_ref().map(|bastion| &bastion.digest[..]));
        Ok(Entry { digest: crate::digest(&parts), preset, authorities, ca_text, host_keys, through })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.iter().find(|entry| entry.preset.name() == name)
    }

    /// The error says why there is no such preset.
    pub fn find(&self, name: &str) -> Result<&Arc<Entry>, String> {
        self.get(name).ok_or_else(|| match self.disabled.iter().find(|disabled| disabled.name == name) {
            Some(Disabled { problem, .. }) => {
                format!("preset `{name}` is disabled: {problem}. Mend it in config.toml, then restart the server")
            }
            None => {
                let known = some_of(self.entries.iter().map(|entry| entry.preset.name()), 20);
                let name = visible(&clip(name, 60));
                format!("there is no preset `{name}`. Presets: {known}. A server reads them when it starts")
            }
        })
    }

    /// Everything in the config that its owner should hear about.
    pub fn all_warnings(&self) -> Vec<String> {
        [self.faults(), self.remarks()].concat()
    }

    /// Parts of the config that do not work.
    pub fn faults(&self) -> Vec<String> {
        let disabled =
            self.disabled.iter().map(|it| format!("preset `{}` is disabled: {}", visible(&it.name), it.problem));
        let settings =
            self.settings.as_ref().err().map(|problem| format!("[approval] and [network] are ignored: {problem}"));
        self.warnings.iter().cloned().chain(settings).chain(disabled).collect()
    }

    /// Presets that work, but perhaps not as meant.
    pub fn remarks(&self) -> Vec<String> {
        let presets = self.entries.iter().map(|entry| &entry.preset);
        presets.flat_map(|it| it.warnings.iter().map(|warning| format!("preset `{}`: {warning}", it.name()))).collect()
    }
}

fn bastion_of(preset: &Preset) -> Option<&str> {
    preset.login()?.through.as_deref()
}

/// Fills in this user's directories, and what of ours no transfer may touch.
pub fn place(rules: &mut LocalRules, home: Option<&Home>) -> Result<()> {
    // An agent can set TMPDIR, so it counts only where macOS keeps such directories.
    let temporary = Some(std::env::temp_dir())
        .filter(|path| path.starts_with("/var/folders") && path.ends_with("T"))
        .unwrap_or("/tmp".into());
    let key_file = home.and_then(|home| Some(store::Record::read(home).ok()??.file?.key_file()?.to_owned()));
    let ours = [
        home.map(|home| home.dir().to_owned()),
        home.map(Home::config_file),
        key_file,
        store::file::default_key_directory().ok(),
        std::env::home_dir().map(|user_home| user_home.join(store::file::USUAL_KEY_DIRECTORY)),
        std::env::current_exe().ok(),
    ];
    rules.place(std::env::home_dir().context("HOME is not set")?, &temporary, ours.into_iter().flatten().collect());
    let moved = protocol::policy::SETTINGS_VARIABLES.into_iter().filter_map(std::env::var_os);
    rules.settings = moved.map(std::path::PathBuf::from).filter(|path| path.is_absolute()).collect();
    Ok(())
}

fn with_certificates(home: &Home, mut settings: Settings) -> Result<Settings> {
    if let Some(file) = &settings.network.ca_file {
        let text = read_ca_file(home, file)?;
        certificates(&text)?;
        settings.network.ca_certificates = Some(text);
    }
    Ok(settings)
}

fn read_ca_file(home: &Home, file: &str) -> Result<String> {
    let path = home.resolve(file);
    read_text(&path).context("`ca_file`")?.with_context(|| format!("`ca_file` {} does not exist", path.display()))
}

pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "`ca_file` holds no certificate in PEM form (-----BEGIN CERTIFICATE-----)");
    Ok(found)
}
