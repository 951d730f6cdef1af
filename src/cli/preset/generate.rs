//! `preset scaffold` and `preset from-openapi`.

use admin::edit::{ConfigEdit, valid_rules};
use admin::{Adding, Catalog};
use anyhow::{Result, ensure};
use policy::Approval;
use presets::openapi::convert::{Converted, convert};
use presets::openapi::load::load;
use presets::openapi::options::Options;
use presets::templates::{self, Overrides};
use protocol::text::{some_of, visible};
use toml_edit::{Table, value};

use crate::cli::values::{self, split_lists};
use crate::context::Context;
use crate::output::{warn, warn_of_each};

#[derive(clap::Args)]
struct Destination {
    /// Print the preset instead of adding it
    #[arg(long)]
    dry_run: bool,
    /// Replace a preset of the same name
    #[arg(long)]
    force: bool,
}

/// Add a ready-made preset for a well-known API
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
    /// Your own instance's URL [env: MCP_WARDEN_GITEA_BASE_URL, MCP_WARDEN_JIRA_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The bucket's region, for s3
    #[arg(long)]
    region: Option<String>,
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
    /// Where to send calls [default: the description's first URL]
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
    fn add_or_print(&self, context: &Context, preset: Table) -> Result<()> {
        let name = preset["name"].as_str().unwrap_or_default().to_owned();
        if !self.dry_run {
            return context.editor().add_preset(&name, preset, Adding { replace: self.force, needs_secrets: false });
        }
        let entry = policy::EntryId::Preset(name);
        let text = ConfigEdit::render(&entry, preset);
        valid_rules(&Catalog::parse(&context.home, &text)?, &entry)?;
        print!("{text}");
        Ok(())
    }
}

impl Scaffold {
    pub fn run(self, context: &Context) -> Result<()> {
        if self.list_json {
            print_templates_as_json();
            return Ok(());
        }
        if self.list {
            print_templates();
            return Ok(());
        }
        let mut template = templates::find(self.template.as_deref().unwrap_or_default())?;
        let has_login = self.host.is_some() && self.user.is_some();
        ensure!(
            !template.is_ssh() || has_login || self.destination.dry_run,
            "{} needs --host and --user",
            template.name
        );
        template.fill_in(Overrides {
            name: self.name,
            secret_name: self.secret_name,
            base_url: self.base_url,
            region: self.region,
            host: self.host,
            user: self.user,
        })?;
        if template.has_placeholder() {
            warn(
                "the preset still has a placeholder for your server or user. Give --base-url (and --user for Jira), or edit config.toml",
            );
        }
        if template.runs_unasked() {
            eprintln!(
                "This template's approval is auto, so agents use it without asking you. `mcp-warden approval` changes that."
            );
        }
        self.destination.add_or_print(context, template.preset)
    }
}

fn print_templates() {
    for template in templates::all() {
        println!("{:20} {:22} {}", template.name, template.secret_name(), template.description());
    }
}

fn print_templates_as_json() {
    let mut list = Vec::new();
    for template in templates::all() {
        list.push(serde_json::json!({
            "name": template.name, "description": template.description(), "default_secret_name": template.secret_name(),
        }));
    }
    println!("{:#}", serde_json::Value::from(list));
}

impl FromOpenapi {
    pub fn run(self, context: &Context) -> Result<()> {
        if !self.destination.dry_run {
            values::require_confirm_auto(self.approval, self.confirm_auto)?;
        }
        let description = load(&self.source, &context.home)?;
        let options = Options {
            source: &self.source,
            name: self.name,
            base_url: self.base_url,
            secret: self.secret_name,
            username: self.username,
            methods: split_lists(&self.method_filter),
            tags: split_lists(&self.tag_filter),
        };
        let Converted { mut preset, rule_count, skipped, warnings } = convert(&description, &options)?;
        preset["approval"] = value(self.approval.to_string());
        warn_of_each(warnings);
        eprintln!("Operations that became rules: {rule_count}");
        for (reason, operations) in &skipped {
            eprintln!("Skipped {} {reason}: {}", operations.len(), visible(&some_of(operations, 5)));
        }
        ensure!(rule_count > 0, "no operation is left, so there is no preset");
        self.destination.add_or_print(context, preset)
    }
}
