//! The config, with the files that its presets trust, read once.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use protocol::config::{Config, Disabled, Preset, Settings};
use protocol::text::{clip, some_of, visible};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::home::{Home, read_text};

pub struct Catalog {
    pub entries: Vec<Arc<Entry>>,
    pub disabled: Vec<Disabled>,
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
}

pub struct Entry {
    pub preset: Preset,
    /// The authorities in `ca_file`, which then are the only ones trusted.
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    /// What a seal covers: the preset and all that it trusts.
    pub(crate) digest: [u8; 32],
}

impl Catalog {
    pub fn read(home: &Home) -> Result<Self> {
        Self::parse(home, &read_text(&home.config_file())?.unwrap_or_default())
    }

    pub fn parse(home: &Home, text: &str) -> Result<Self> {
        let config = Config::parse(text).map_err(|problem| anyhow!("{}: {problem}", home.config_file().display()))?;
        let settings = config
            .settings
            .and_then(|settings| with_certificates(home, settings).map_err(|error| format!("{error:#}")));
        let mut catalog = Self {
            entries: Vec::new(),
            disabled: config.disabled,
            settings,
            allow_missing_seccomp: config.allow_missing_seccomp,
            warnings: config.warnings,
        };
        for preset in config.presets {
            let name = preset.name().to_owned();
            match catalog.load(home, preset) {
                Ok(entry) => catalog.entries.push(Arc::new(entry)),
                Err(error) => catalog.disabled.push(Disabled { name, problem: format!("{error:#}") }),
            }
        }
        Ok(catalog)
    }

    fn load(&self, home: &Home, preset: Preset) -> Result<Entry> {
        if let Some(name) =
            self.settings.iter().flat_map(Settings::secrets).find(|name| preset.secrets().contains(name))
        {
            anyhow::bail!("the secret `{name}` is the bot token or the proxy's password, which no preset may use");
        }
        let authorities = match &preset.ca_file {
            Some(file) => certificates(&read_ca_file(home, file)?)?,
            None => Vec::new(),
        };
        let parts: Vec<&[u8]> =
            [preset.canonical.as_bytes()].into_iter().chain(authorities.iter().map(AsRef::as_ref)).collect();
        Ok(Entry { digest: crate::digest(&parts), preset, authorities })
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
        let disabled =
            self.disabled.iter().map(|it| format!("preset `{}` is disabled: {}", visible(&it.name), it.problem));
        let presets = self.entries.iter().map(|entry| &entry.preset);
        let of_presets =
            presets.flat_map(|it| it.warnings.iter().map(|warning| format!("preset `{}`: {warning}", it.name())));
        let settings =
            self.settings.as_ref().err().map(|problem| format!("[approval] and [network] are ignored: {problem}"));
        self.warnings.iter().cloned().chain(settings).chain(disabled).chain(of_presets).collect()
    }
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
