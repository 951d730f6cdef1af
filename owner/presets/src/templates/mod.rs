//! Ready-made presets. Each file in `data/` is one, with the calls that it must allow and refuse.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Table};

macro_rules! templates {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("data/", $name, ".toml")))),*] };
}

const TEMPLATES: &[(&str, &str)] = templates!(
    "github-read" "github-write" "notion-read" "stripe-read" "openai-chat" "anthropic-messages" "gitea-read"
    "cloudflare-dns" "gitlab-read" "linear" "jira-read" "slack-read" "vercel-read" "ssh-deploy"
    "github-git" "github-graphql" "gitlab-git" "gitea-write" "s3" "datadog-read" "sentry-read" "home-assistant-read"
);

pub struct Template {
    pub name: &'static str,
    pub preset: Table,
}

pub fn all() -> impl Iterator<Item = Template> {
    TEMPLATES.iter().map(|&(name, text)| {
        let document: DocumentMut = text.parse().expect("templates are valid TOML");
        let mut preset = document["preset"][0].as_table().expect("a template has a preset").clone();
        preset.decor_mut().clear();
        Template { name, preset }
    })
}

pub fn find(name: &str) -> Result<Template> {
    all()
        .find(|template| template.name.eq_ignore_ascii_case(name))
        .context("there is no such template. `mcp-warden preset scaffold --list` shows them")
}

impl Template {
    pub fn description(&self) -> &str {
        self.preset["description"].as_str().unwrap_or_default()
    }

    /// The keys that lead to the name of its secret. Of AWS's pair, that is the secret half, and of Datadog's the application key.
    pub fn path_to_secret(&self) -> &'static [&'static str] {
        match self.preset.get("auth") {
            None => &["secret"],
            Some(auth) if auth.get("secret_access_key").is_some() => &["auth", "secret_access_key"],
            Some(auth) if auth.get("secrets").is_some() => &["auth", "secrets", "DD-APPLICATION-KEY"],
            Some(_) => &["auth", "secret"],
        }
    }

    pub fn secret_name(&self) -> &str {
        let path = self.path_to_secret();
        path[1..].iter().fold(&self.preset[path[0]], |table, key| &table[key]).as_str().unwrap_or_default()
    }

    /// Those in which `exec` puts a placeholder.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let variables = self.preset.get("env").and_then(|env| env.as_array());
        variables.into_iter().flatten().filter_map(|variable| variable.as_str())
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.variables().any(|variable| variable == name)
    }
}
