//! The presets of one run, and their placeholders.

use std::collections::BTreeMap;

use anyhow::{Error, Result, bail};
use policy::{Allow, Destination, HttpDestination, HttpRules, Network, Scheme, guard_name};
use protocol::exec::{Endpoint, ServedPreset};
use protocol::text::shell_word;
use vault::{Catalog, LoadedPreset};

use super::dialer::Proxied;
use super::git::GitHost;
use super::placeholders;
use crate::output::{warn, warn_of_each};

#[derive(Default)]
pub struct Served {
    pub presets: Vec<ServedPreset>,
    /// Each with its placeholder. Presets that name the same variable share it.
    pub variables: BTreeMap<String, String>,
    pub git_hosts: Vec<GitHost>,
    /// The presets' hosts that the vault reaches through the proxy in `[network]`.
    pub proxied: Vec<Proxied>,
}

/// A preset that programs can use.
struct Usable<'a> {
    loaded: &'a LoadedPreset,
    rules: &'a HttpRules,
    destination: &'a HttpDestination,
}

impl Served {
    /// With no `names`, every preset that has `env` or `git`. Otherwise those of `names` that have.
    pub fn choose(catalog: &Catalog, names: &[String]) -> Result<Self> {
        let chosen = if names.is_empty() { all_usable(catalog) } else { named(catalog, names)? };
        let network = catalog.settings.as_ref().ok().map(|settings| &settings.network);
        let mut served = Self::default();
        for usable in &chosen {
            served.add(usable, network);
        }
        for (index, usable) in chosen.iter().enumerate() {
            chosen[..index].iter().for_each(|earlier| served.empty_if_ambiguous(earlier, usable));
        }
        Ok(served)
    }

    /// A wrapped server can use its presets only through their placeholders.
    pub fn check_has_all(&self, names: &[String]) -> Result<()> {
        match names.iter().find(|name| !self.presets.iter().any(|preset| preset.name == **name)) {
            Some(name) => bail!(
                "preset `{name}` has no `env` or `git`. If it is an HTTP preset, give it a variable: \
                 mcp-warden preset set {} env '[\"API_KEY\"]'",
                shell_word(name)
            ),
            None => Ok(()),
        }
    }

    /// For a run that is not confined and has no `--preset`, and so would do little without a preset to serve.
    pub fn check_not_empty(&self, catalog: &Catalog) -> Result<()> {
        if self.presets.is_empty() {
            warn_of_each(catalog.faults());
            bail!(
                "no preset has `env` or `git`, so there is nothing to serve. Add one with `mcp-warden preset scaffold`, \
                 or give one a variable: mcp-warden preset set NAME env '[\"API_KEY\"]'"
            );
        }
        Ok(())
    }

    /// With one variable at one URL, nothing in a request would say whose key is meant. The rest of the run still works.
    fn empty_if_ambiguous(&mut self, one: &Usable<'_>, other: &Usable<'_>) {
        let is_ambiguous = one.destination.base_url == other.destination.base_url
            && one.loaded.preset.secrets() != other.loaded.preset.secrets();
        for variable in one.rules.env.iter().filter(|name| is_ambiguous && other.rules.env.contains(name)) {
            self.variables.insert(variable.clone(), String::new());
            warn(format!(
                "{variable} is left empty, as presets `{}` and `{}` both have it, for different keys at one URL. \
                 Choose with --preset, or give one of them another variable",
                one.loaded.name(),
                other.loaded.name()
            ));
        }
    }

    fn add(&mut self, usable: &Usable<'_>, network: Option<&Network>) {
        let Usable { loaded, rules, destination } = usable;
        let origin = &destination.origin;
        let endpoint = Endpoint::new(origin.https, &origin.host, origin.port);
        if let Some(network) = network
            && let Some(proxy) = network.proxy_for(origin)
        {
            let needs_login = network.proxy_auth.is_some();
            self.proxied.push(Proxied { endpoint: endpoint.clone(), proxy: proxy.to_owned(), needs_login });
        }
        let network_authorities = network.and_then(|network| network.ca_certificates.as_deref());
        let mut own = Vec::new();
        for name in &rules.env {
            own.push(self.variables.entry(name.clone()).or_insert_with(|| placeholders::for_variable(name)).clone());
        }
        if let Some(git) = &rules.git {
            // git has one password for a host, so there the repository picks the preset.
            let shared =
                self.git_hosts.iter().find(|host| host.endpoint == endpoint).map(|host| host.placeholder.clone());
            let placeholder = shared.unwrap_or_else(placeholders::plain);
            own.push(placeholder.clone());
            let (base_url, ssh_remotes) = (destination.base_url.clone(), git.ssh_remotes.clone());
            self.git_hosts.push(GitHost { endpoint: endpoint.clone(), base_url, ssh_remotes, placeholder });
        }
        self.presets.push(ServedPreset {
            name: loaded.name().to_owned(),
            base_url: destination.base_url.clone(),
            endpoint,
            placeholders: own,
            has_git: rules.git.is_some(),
            credential_headers: rules.credential_headers().to_vec(),
            credential_parameters: rules.credential_parameters().to_vec(),
            credential_path_prefix: match &destination.auth.scheme {
                Scheme::Path { prefix, .. } => Some(prefix.clone()),
                _ => None,
            },
            authorities: loaded.authorities().or(network_authorities).map(str::to_owned),
            pinned: loaded.authorities().map(str::to_owned),
        });
    }
}

impl<'a> Usable<'a> {
    fn of(loaded: &'a LoadedPreset) -> Option<Self> {
        match (&loaded.preset.rules.allow, &loaded.preset.destination) {
            (Allow::Http(rules), Destination::Http(destination)) if rules.is_for_programs() => {
                Some(Self { loaded, rules, destination })
            }
            _ => None,
        }
    }
}

fn all_usable(catalog: &Catalog) -> Vec<Usable<'_>> {
    catalog.presets_in_scope().filter_map(|loaded| Usable::of(loaded)).collect()
}

/// The names of servers, and of presets that only MCP tools can use, are checked and left out.
fn named<'a>(catalog: &'a Catalog, names: &[String]) -> Result<Vec<Usable<'a>>> {
    let is_server = |name: &str| catalog.servers.iter().any(|server| guard_name(&server.name) == name);
    let mut chosen = Vec::new();
    for name in names {
        if is_server(name) {
            catalog.scope.check(name).map_err(Error::msg)?;
        } else if catalog.get(name).is_none() && is_server(&guard_name(name)) {
            bail!("`{name}` is a server. Name it as --preset {}", guard_name(name));
        } else {
            chosen.extend(Usable::of(catalog.find(name).map_err(Error::msg)?));
        }
    }
    Ok(chosen)
}
