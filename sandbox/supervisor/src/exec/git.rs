//! git's settings for one run. They go in the environment, so no file changes.

use anyhow::Result;
use plan::Environment;
use plan::git::UrlRewrite;
use protocol::exec::Endpoint;

/// Where a preset with `git` leads.
pub struct GitHost {
    pub endpoint: Endpoint,
    pub base_url: String,
    pub ssh_remotes: Vec<String>,
    pub placeholder: String,
}

/// `proxy_url` is `None` for a command whose connections are caught.
pub fn configure(
    environment: &mut Environment,
    hosts: &[GitHost],
    own: &[UrlRewrite],
    proxy_url: Option<&str>,
) -> Result<()> {
    let mut settings = Vec::new();
    if let Some(proxy_address) = proxy_url.and_then(|url| url.rsplit('@').next()) {
        // Older versions first try a kind of login that the proxy does not offer.
        settings.push(("http.proxyAuthMethod".to_owned(), "basic".to_owned()));
        // Or the user's credential helper would store the proxy's login of every run.
        settings.push((format!("credential.http://{proxy_address}.helper"), String::new()));
    }
    settings.extend(hosts.iter().flat_map(|host| host.settings(proxy_url.unwrap_or_default())));
    for rewrite in own {
        settings.extend(hosts.iter().flat_map(|host| host.overriding(rewrite)));
    }

    environment.add_git_settings(settings)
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
            // The user's `http.proxy` would come before the variable. An empty value means no proxy.
            (format!("http.{url}.proxy"), proxy_url.to_owned()),
        ];
        for start in self.ssh_starts() {
            settings.push((format!("url.{base_url}/.insteadOf"), start));
        }
        settings
    }

    fn ssh_starts(&self) -> Vec<String> {
        let host = &self.endpoint.host;
        let usual = [format!("git@{host}:"), format!("ssh://git@{host}/"), format!("ssh://git@{host}:22/")];
        [&usual[..], &self.ssh_remotes].concat()
    }

    /// Keeps a rewrite from taking git to this host over SSH, where the user's own key would be used.
    ///
    /// git rewrites a URL once, by the longest start that fits, and no setting removes a rewrite. So these are longer.
    fn overriding(&self, UrlRewrite { base, key, start }: &UrlRewrite) -> Vec<(String, String)> {
        let base_url = &self.base_url;
        let mut settings = Vec::new();
        for ssh_start in self.ssh_starts() {
            if let Some(path) = base.strip_prefix(&ssh_start) {
                for next in ('0'..='9').chain('a'..='z').chain('A'..='Z').chain("-_.~/".chars()) {
                    settings.push((format!("url.{base_url}/{path}{next}.{key}"), format!("{start}{next}")));
                }
            } else if let Some(rest) = ssh_start.strip_prefix(base) {
                settings.push((format!("url.{base_url}/.{key}"), format!("{start}{rest}")));
            }
        }
        settings
    }
}
