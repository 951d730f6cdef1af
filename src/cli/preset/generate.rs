//! `preset scaffold` and `preset from-openapi`.

use anyhow::{Context as _, Result, ensure};
use protocol::config::Approval;
use protocol::text::{some_of, visible};
use toml_edit::{Table, value};
use vault::catalog::Catalog;

use super::change::{self, Adding};
use crate::cli::values::{self, split_lists};
use crate::context::Context;
use crate::edit::ConfigEdit;
use crate::output::warn;
use crate::{openapi, templates};

#[derive(clap::Args)]
struct Destination {
    /// Print the preset instead of adding it
    #[arg(long)]
    dry_run: bool,
    /// Replace a preset of the same name
    #[arg(long)]
    force: bool,
}

/// Add a ready-made preset for a well-known service
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset scaffold github-read")]
pub struct Scaffold {
    /// The template
    #[arg(required_unless_present_any = ["list", "list_json"])]
    template: Option<String>,
    /// List the templates
    #[arg(long)]
    list: bool,
    /// List the templates as JSON
    #[arg(long)]
    list_json: bool,
    /// The preset's name [default: the template's]
    #[arg(long)]
    name: Option<String>,
    /// The secret's name [default: the template's]
    #[arg(long, value_name = "NAME")]
    secret_name: Option<String>,
    /// Your own server [env: MCP_WARDEN_GITEA_BASE_URL, MCP_WARDEN_JIRA_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The host, for ssh-deploy
    #[arg(long)]
    host: Option<String>,
    /// The user for ssh-deploy, or your email address for jira-read [env: MCP_WARDEN_JIRA_EMAIL]
    #[arg(long)]
    user: Option<String>,
    #[command(flatten)]
    destination: Destination,
}

/// Make a preset with one rule for each operation of an OpenAPI description
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset from-openapi openapi.yaml --method-filter GET --dry-run")]
pub struct FromOpenapi {
    /// A JSON or YAML file, or its URL
    source: String,
    /// The preset's name [default: from the title]
    #[arg(long)]
    name: Option<String>,
    /// The secret's name
    #[arg(long, value_name = "NAME", default_value = "api_token")]
    secret_name: String,
    /// Where to send calls [default: the first server]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Only these methods
    #[arg(long, value_name = "LIST")]
    method_filter: Vec<String>,
    /// Only operations with one of these tags
    #[arg(long, value_name = "LIST")]
    tag_filter: Vec<String>,
    /// The user, if the API takes Basic authentication
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// auto, prompt or deny
    #[arg(long, value_name = "POLICY", default_value = "prompt", value_parser = values::approval)]
    approval: Approval,
    /// Needed with --approval auto, to say that you mean it
    #[arg(long)]
    confirm_auto: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Destination {
    fn take(&self, context: &Context, preset: Table) -> Result<()> {
        let name = preset["name"].as_str().unwrap_or_default().to_owned();
        if !self.dry_run {
            return change::add(context, &name, preset, Adding { replace: self.force, needs_secrets: false });
        }
        let text = ConfigEdit::render("preset", preset);
        change::valid(&Catalog::parse(&context.home, &text)?, &name)?;
        print!("{text}");
        Ok(())
    }
}

impl Scaffold {
    pub fn run(self, context: &Context) -> Result<()> {
        let Some(template) = self.template.filter(|_| !self.list && !self.list_json) else {
            if self.list_json {
                let entry = |it: templates::Template| serde_json::json!({"name": it.name, "description": it.description(), "default_secret_name": it.secret_name()});
                println!("{:#}", templates::all().map(entry).collect::<serde_json::Value>());
            } else {
                templates::all().for_each(|it| println!("{:20} {:22} {}", it.name, it.secret_name(), it.description()));
            }
            return Ok(());
        };
        let templates::Template { name, mut preset } = templates::find(&template)?;
        let service = name.split('-').next().unwrap_or_default().to_ascii_uppercase();
        let variable = |ending: &str| {
            std::env::var(format!("MCP_WARDEN_{service}_{ending}"))
                .ok()
                .filter(|_| matches!(name, "gitea-read" | "jira-read"))
        };
        let is_ssh = preset.contains_key("host");
        ensure!(
            !is_ssh || self.destination.dry_run || (self.host.is_some() && self.user.is_some()),
            "{name} needs --host and --user"
        );
        let changes: [(&[&str], _); 5] = [
            (&["name"], self.name),
            (if is_ssh { &["secret"] } else { &["auth", "secret"] }, self.secret_name),
            (&["base_url"], self.base_url.or_else(|| variable("BASE_URL"))),
            (&["host"], self.host),
            (if is_ssh { &["user"] } else { &["auth", "username"] }, self.user.or_else(|| variable("EMAIL"))),
        ];
        for (path, text) in changes.into_iter().filter_map(|(path, text)| Some((path, text?))) {
            let item =
                path[1..].iter().fold(preset.get_mut(path[0]), |item, key| item?.as_table_like_mut()?.get_mut(key));
            *item.with_context(|| format!("{name} has no `{}` to set", path.join(".")))? = value(text);
        }
        if ["gitea.example.com", "you@example.com", "your-site"]
            .iter()
            .any(|placeholder| preset.to_string().contains(placeholder))
        {
            warn(
                "the preset still has a placeholder for your server or user. Give --base-url (and --user for Jira), or edit config.toml",
            );
        }
        if preset["approval"].as_str() == Some("auto") {
            eprintln!(
                "This template's approval is auto, so agents use it without asking you. `mcp-warden approval` changes that."
            );
        }
        self.destination.take(context, preset)
    }
}

impl FromOpenapi {
    pub fn run(self, context: &Context) -> Result<()> {
        if !self.destination.dry_run {
            change::require_confirm_auto(self.approval, self.confirm_auto)?;
        }
        let description = openapi::load(&self.source, &context.home)?;
        let wishes = openapi::Wishes {
            source: &self.source,
            name: self.name,
            base_url: self.base_url,
            secret: self.secret_name,
            username: self.username,
            methods: split_lists(&self.method_filter),
            tags: split_lists(&self.tag_filter),
        };
        let openapi::Converted { mut preset, kept, skipped, notes } = openapi::convert(&description, &wishes)?;
        preset["approval"] = value(self.approval.to_string());
        notes.iter().for_each(warn);
        eprintln!("Operations that became rules: {kept}");
        for (reason, operations) in &skipped {
            eprintln!("Skipped {} {reason}: {}", operations.len(), visible(&some_of(operations, 5)));
        }
        ensure!(kept > 0, "no operation is left, so there is no preset");
        self.destination.take(context, preset)
    }
}
