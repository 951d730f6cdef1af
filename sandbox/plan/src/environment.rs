//! The command's environment: the user's, with the proxy and the trusted certificates put in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::OnceLock;

use hyper_util::client::proxy::matcher::Matcher;
use protocol::exec::{Endpoint, ServedPreset};

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
/// These come before the usual ones in their programs, so they are replaced where the user has them.
const OWN_PROXY_VARIABLES: [&str; 4] = ["npm_config_proxy", "npm_config_https_proxy", "pip_proxy", "cargo_http_proxy"];
const TRUST_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
];
/// Likewise.
const OWN_TRUST_VARIABLES: [&str; 2] = ["npm_config_cafile", "nix_ssl_cert_file"];
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// The environment as this process got it, before it dropped the variables that it distrusts.
static GIVEN_ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

/// To be called before the process drops any variable.
pub fn remember_environment() {
    GIVEN_ENVIRONMENT.get_or_init(|| std::env::vars_os().collect());
}

pub fn given_environment() -> &'static [(OsString, OsString)] {
    GIVEN_ENVIRONMENT.get().map_or(&[], Vec::as_slice)
}

#[derive(Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn of_this_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }

    /// `None` also if it is empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// A proxy variable, which is named in lower case. Empty if it is not set in either case.
    pub fn in_either_case(&self, name: &str) -> &str {
        self.text(name).or_else(|| self.text(&name.to_ascii_uppercase())).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// npm reads its variables in any letter case.
    pub fn set_in_every_case(&mut self, name: &str, value: &OsStr) {
        self.set(name, value);
        self.replace(&[name], value);
    }

    pub fn remove(&mut self, name: &OsStr) {
        self.0.remove(name);
    }

    pub fn use_proxy(&mut self, url: &str, presets: &[ServedPreset], only_presets: bool) {
        let direct = if only_presets { String::new() } else { self.hosts_left_direct(presets) };
        for name in ["NO_PROXY", "no_proxy"] {
            self.set(name, &direct);
        }
        self.replace(&["npm_config_noproxy"], direct.as_ref());
        for name in PROXY_VARIABLES {
            self.set(name, url);
        }
        self.replace(&OWN_PROXY_VARIABLES, url.as_ref());
        self.set("NODE_USE_ENV_PROXY", "1");
    }

    /// The user's own exceptions and this machine, less any that would send a placeholder past the proxy.
    fn hosts_left_direct(&self, presets: &[ServedPreset]) -> String {
        let mut entries: Vec<&str> = Vec::new();
        for entry in self.in_either_case("no_proxy").split([',', ' ']).chain(LOOPBACK) {
            let is_new = !entry.is_empty() && !entries.contains(&entry);
            if is_new && !presets.iter().any(|preset| could_cover(entry, &preset.endpoint)) {
                entries.push(entry);
            }
        }
        entries.join(",")
    }

    /// The files that the user already trusts.
    pub fn trusted_files(&self) -> Vec<&Path> {
        let names = [&TRUST_VARIABLES[..], &OWN_TRUST_VARIABLES].concat();
        let of_trust = self.0.iter().filter(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known)));
        of_trust.map(|(_, value)| Path::new(value)).collect()
    }

    pub fn trust(&mut self, bundle: &Path) {
        for name in TRUST_VARIABLES {
            self.set(name, bundle);
        }
        self.replace(&OWN_TRUST_VARIABLES, bundle.as_os_str());
    }

    /// Sets those of `names` that are there, in any letter case.
    fn replace(&mut self, names: &[&str], new: &OsStr) {
        for (name, value) in &mut self.0 {
            if names.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                new.clone_into(value);
            }
        }
    }
}

/// Programs disagree about `NO_PROXY`: some take an entry as any ending of a name, and some as a range of addresses.
fn could_cover(entry: &str, endpoint: &Endpoint) -> bool {
    let name = entry.strip_suffix(&format!(":{}", endpoint.port)).unwrap_or(entry);
    let ending = name.trim_start_matches(['*', '.']).trim_matches(['[', ']']).to_ascii_lowercase();
    let all_but_the_entry = Matcher::builder().all("http://proxy.invalid").no(entry).build();
    endpoint.host.ends_with(&ending)
        || endpoint.url().parse().is_ok_and(|url| all_but_the_entry.intercept(&url).is_none())
}
