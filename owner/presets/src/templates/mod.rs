//! Ready-made presets. Each file in `data/` is one, with the calls that it must allow and refuse.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Table, value};

macro_rules! templates {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("data/", $name, ".toml")))),*] };
}

const TEMPLATES: &[(&str, &str)] = templates!(
    "github-read" "github-write" "notion-read" "stripe-read" "openai-chat" "anthropic-messages" "gitea-read"
    "cloudflare-dns" "gitlab-read" "linear" "jira-read" "slack-read" "vercel-read" "ssh-deploy"
    "github-git" "github-graphql" "gitlab-git" "gitea-write" "s3" "datadog-read" "sentry-read" "home-assistant-read"
);

/// What templates have where the user's own server or name belongs.
const PLACEHOLDERS: [&str; 5] =
    ["gitea.example.com", "home.example.com", "you@example.com", "your-site", "your-bucket"];

/// The values that the user gives in place of a template's own.
pub struct Overrides {
    pub name: Option<String>,
    pub secret_name: Option<String>,
    pub base_url: Option<String>,
    pub region: Option<String>,
    pub host: Option<String>,
    pub user: Option<String>,
}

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

    /// The TOML path to the name of its secret. AWS and Datadog have two: the secret key and the application key count.
    fn path_to_secret(&self) -> &'static [&'static str] {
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

    /// The variables in which `exec` puts a placeholder.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let variables = self.preset.get("env").and_then(|env| env.as_array());
        variables.into_iter().flatten().filter_map(|variable| variable.as_str())
    }

    /// Empty for an SSH template.
    pub fn base_url(&self) -> &str {
        self.preset.get("base_url").and_then(|url| url.as_str()).unwrap_or_default()
    }

    pub fn is_ssh(&self) -> bool {
        self.preset.contains_key("host")
    }

    pub fn runs_unasked(&self) -> bool {
        self.preset["approval"].as_str() == Some("auto")
    }

    /// Whether it still lacks the user's own server or name.
    pub fn has_placeholder(&self) -> bool {
        let text = self.preset.to_string();
        PLACEHOLDERS.iter().any(|placeholder| text.contains(placeholder))
    }

    pub fn fill_in(&mut self, overrides: Overrides) -> Result<()> {
        let user_path: &[&str] = if self.is_ssh() { &["user"] } else { &["auth", "username"] };
        self.replace(&["name"], overrides.name)?;
        self.replace(self.path_to_secret(), overrides.secret_name)?;
        self.replace(&["base_url"], overrides.base_url.or_else(|| self.environment_setting("BASE_URL")))?;
        self.replace(&["auth", "region"], overrides.region)?;
        self.replace(&["host"], overrides.host)?;
        self.replace(user_path, overrides.user.or_else(|| self.environment_setting("EMAIL")))
    }

    fn environment_setting(&self, ending: &str) -> Option<String> {
        let service = match self.name {
            "gitea-read" | "gitea-write" => "GITEA",
            "jira-read" => "JIRA",
            _ => return None,
        };
        std::env::var(format!("MCP_WARDEN_{service}_{ending}")).ok()
    }

    /// Sets a key that the template already has, unless `text` is `None`.
    fn replace(&mut self, path: &[&str], text: Option<String>) -> Result<()> {
        let Some(text) = text else { return Ok(()) };
        let mut item = self.preset.get_mut(path[0]);
        for key in &path[1..] {
            item = item.and_then(|parent| parent.as_table_like_mut()?.get_mut(key));
        }
        let item = item.with_context(|| format!("{} has no `{}` to set", self.name, path.join(".")))?;
        *item = value(text);
        Ok(())
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.variables().any(|variable| variable == name)
    }
}
