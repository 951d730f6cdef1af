//! `server remove`.

use std::path::PathBuf;

use admin::Admin;
use admin::edit::ConfigEdit;
use anyhow::{Context as _, Result, ensure};
use clients::entry::Entry;
use clients::source::Source;
use clients::wrapped_entries::WrappedEntries;
use clients::{document, edit};
use policy::EntryId;
use protocol::text::visible;

use super::login::end_login;
use crate::context::Context;
use crate::output::warn;

/// Delete a wrapped server, its secrets and clients' entries for it, and end it. It first says what would be lost, and asks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden server remove wiki")]
pub struct Remove {
    /// The server
    name: String,
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    yes: bool,
}

impl Remove {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let is_in_config = ConfigEdit::begin(&context.home)?.has(&EntryId::server(name));
        ensure!(is_in_config, "there is no server `{}`", visible(name));
        let admin = context.admin_with_store()?;
        let entries = WrappedEntries::find(&context.home, name, &std::env::current_dir().unwrap_or(PathBuf::from("/")));
        let files = entries.by_file();
        let mut losses = lost_keys(&admin, name)?;
        let mut edits = Vec::new();
        for (source, entries) in &files {
            let (path, without_entries) = (source.path.display(), text_without(source, entries));
            losses.push(match &without_entries {
                Ok(_) => format!("Its entry in {path} ({}) would stop working, and will be deleted.", source.label),
                Err(error) => format!("Its entry in {path} will stop working. Delete it by hand, since {error:#}."),
            });
            edits.extend(without_entries.map(|text| (source, text)));
        }
        if !losses.is_empty() {
            losses.push(format!("`mcp-warden server approval {name} deny` ends its access and keeps it."));
        }
        context.terminal.confirm_losses(&losses, self.yes)?;
        end_login(context, &admin, name)?;

        context.editor().remove_server(&admin, name, || {
            for (source, text) in edits {
                if let Err(error) = source.file.replace(&text) {
                    warn(format!("delete its entry in {} by hand: {error:#}", source.path.display()));
                }
            }
        })?;
        eprintln!("Removed server `{name}` and its secrets.");
        Ok(())
    }
}

fn lost_keys(admin: &Admin<'_>, server: &str) -> Result<Vec<String>> {
    let mut secrets = admin.secrets_of_server(server)?;
    secrets.retain(|secret| !admin.comes_from_command(secret));
    Ok(secrets
        .iter()
        .map(|name| format!("The value of `{name}` will be destroyed. mcp-warden has no other copy of it."))
        .collect())
}

fn text_without(source: &Source, entries: &[Entry<'_>]) -> Result<String> {
    ensure!(source.format != document::Format::Yaml, "YAML is not edited");
    let mut text = source.file.text_with_unix_line_ends();
    for entry in entries {
        ensure!(!entry.name().starts_with('['), "a list is not edited");
        let path: Vec<&str> = entry.path.iter().map(String::as_str).collect();
        text = edit::remove(&text, source.format, &path)?;
        let tree = document::parse(&text, source.format).context("the edit would damage the file")?;
        ensure!(document::value_at(&tree, &path).is_null(), "the file has it twice");
    }
    Ok(text)
}
