//! Ready-made presets. Each file in `data/` is one, with the calls that it must allow and refuse.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Table};

macro_rules! templates {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("data/", $name, ".toml")))),*] };
}

const TEMPLATES: &[(&str, &str)] = templates!(
    "github-read" "github-write" "notion-read" "stripe-read" "openai-chat" "anthropic-messages" "gitea-read"
    "cloudflare-dns" "gitlab-read" "linear" "jira-read" "slack-read" "vercel-read" "ssh-deploy"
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

    pub fn secret_name(&self) -> &str {
        // An SSH preset has it at the top, and an HTTP preset in its `auth`.
        let secret = self.preset.get("secret").unwrap_or_else(|| &self.preset["auth"]["secret"]);
        secret.as_str().unwrap_or_default()
    }
}
