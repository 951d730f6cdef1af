//! What removing a server takes with it: its secrets, and the entries in clients' files that start it.

use std::path::PathBuf;

use admin::{Admin, Home, Terminal};
use anyhow::{Context, Result, ensure};

use crate::entry::Entry;
use crate::source::Source;
use crate::wrapped_entries::WrappedEntries;
use crate::{document, edit};

pub struct Removal<'a> {
    /// What would be destroyed or broken, in one sentence each, and then the way to avoid that.
    pub losses: Vec<String>,
    /// Each client's file that can be edited, with its text once the server's entries are gone.
    edits: Vec<(&'a Source, String)>,
}

/// Looks from the current directory, or from `/` if that has been deleted.
pub fn entries_in_clients<'a>(home: &'a Home, server: &'a str) -> WrappedEntries<'a> {
    WrappedEntries::find(home, server, &std::env::current_dir().unwrap_or(PathBuf::from("/")))
}

impl<'a> Removal<'a> {
    pub fn plan(admin: &Admin<'_>, name: &str, entries: &'a WrappedEntries<'_>) -> Result<Self> {
        let mut losses = lost_keys(admin, name)?;
        let mut edits = Vec::new();
        for (source, entries) in entries.by_file() {
            let path = source.path.display();
            match text_without(source, &entries) {
                Ok(text) => {
                    losses.push(format!(
                        "Its entry in {path} ({}) would stop working, and will be deleted.",
                        source.label
                    ));
                    edits.push((source, text));
                }
                Err(error) => {
                    losses.push(format!("Its entry in {path} will stop working. Delete it by hand, since {error:#}."));
                }
            }
        }
        if !losses.is_empty() {
            losses.push(format!("`mcp-warden server approval {name} deny` ends its access and keeps it."));
        }
        Ok(Self { losses, edits })
    }

    /// A file that cannot be replaced gives a warning, and does not stop the removal.
    pub fn edit_clients(&self, terminal: &dyn Terminal) {
        for (source, text) in &self.edits {
            if let Err(error) = source.file.replace(text) {
                terminal.warn(&format!("delete its entry in {} by hand: {error:#}", source.path.display()));
            }
        }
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
