//! git's settings for one run. They go in the environment, so no file changes.

use anyhow::{Context, Result};
use protocol::exec::Endpoint;

use super::environment::Environment;

const COUNT: &str = "GIT_CONFIG_COUNT";

/// Where a preset with `git` leads.
pub struct GitHost {
    pub endpoint: Endpoint,
    pub base_url: String,
    pub ssh_remotes: Vec<String>,
    pub placeholder: String,
}

pub fn configure(environment: &mut Environment, hosts: &[GitHost], proxy_url: &str) -> Result<()> {
    let proxy_address = proxy_url.rsplit('@').next().unwrap_or_default();
    let mut settings = vec![
        // Older versions first try a kind of login that the proxy does not offer.
        ("http.proxyAuthMethod".to_owned(), "basic".to_owned()),
        // Or the user's credential helper would store the proxy's login of every run.
        (format!("credential.http://{proxy_address}.helper"), String::new()),
    ];
    settings.extend(hosts.iter().flat_map(|host| host.settings(proxy_url)));

    // After those of whoever started us.
    let inherited = environment.text(COUNT).map(str::parse::<usize>).transpose();
    let mut count = inherited.with_context(|| format!("{COUNT} is not a number. Mend it or unset it"))?.unwrap_or(0);
    for (key, value) in settings {
        environment.set(&format!("GIT_CONFIG_KEY_{count}"), key);
        environment.set(&format!("GIT_CONFIG_VALUE_{count}"), value);
        count += 1;
    }
    environment.set(COUNT, count.to_string());
    Ok(())
}

impl GitHost {
    fn settings(&self, proxy_url: &str) -> Vec<(String, String)> {
        let Self { endpoint, base_url, placeholder, .. } = self;
        let url = endpoint.url();
        let mut settings = vec![
            // An empty value drops the user's own helpers, which would hand over a real key or store the placeholder.
            (format!("credential.{url}.helper"), String::new()),
            // git adds a word to the command, which `:` ignores.
            (format!("credential.{url}.helper"), format!("!echo username=mcp-warden; echo password={placeholder}; :")),
            // The user's `http.proxy` would come before the variable.
            (format!("http.{url}.proxy"), proxy_url.to_owned()),
        ];
        let host = &endpoint.host;
        let usual = [format!("git@{host}:"), format!("ssh://git@{host}/"), format!("ssh://git@{host}:22/")];
        for start in usual.iter().chain(&self.ssh_remotes) {
            settings.push((format!("url.{base_url}/.insteadOf"), start.clone()));
        }
        settings
    }
}
