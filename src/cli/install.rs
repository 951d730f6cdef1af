//! `install`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::Context;
use crate::clients::{self, CLIENTS, Client, Format, Root, edit};
use crate::edit::TextFile;

const ENTRY: &str = "mcp-warden";

/// Add mcp-warden to an MCP client's config
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden install claude-code")]
pub struct Install {
    /// The client
    #[arg(value_parser = CLIENTS.iter().map(|client| client.id).filter(|id| *id != "opencode").collect::<Vec<_>>(), ignore_case = true)]
    client: String,
    /// Use the current project's config instead of your own
    #[arg(long)]
    project: bool,
    /// Take the entry out again
    #[arg(long)]
    remove: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Have the client use the service on this socket
    #[arg(long, value_name = "PATH")]
    connect: Option<std::path::PathBuf>,
}

impl Install {
    pub fn run(self, context: &Context) -> Result<()> {
        let client = CLIENTS
            .iter()
            .find(|client| client.id.eq_ignore_ascii_case(&self.client))
            .context("there is no such client")?;
        let path = self.file_of(client)?;
        let (file, format) = (TextFile::read(&path)?, Format::of(&path).context("the file is of no known kind")?);
        let tree = clients::parse(file.text(), format).with_context(|| format!("{} is left alone", path.display()))?;
        let (entry_path, mut text) = ([client.keys[0], &[ENTRY]].concat(), file.text().replace("\r\n", "\n"));
        let existing = entry_path.iter().fold(&tree, |value, key| &value[key]);

        let service = self
            .connect
            .as_ref()
            .map(std::path::absolute)
            .transpose()?
            .map(|path| vec!["--connect".to_owned(), path.to_string_lossy().into_owned()]);
        let words =
            [clients::our_command(context.home.dir())?, vec!["mcp".to_owned()], service.unwrap_or_default()].concat();
        let kind = matches!(client.id, "claude-code" | "vscode").then(|| ("type", json!("stdio")));
        let wanted: Vec<_> =
            kind.into_iter().chain([("command", json!(words[0])), ("args", json!(words[1..]))]).collect();
        if if self.remove { existing.is_null() } else { wanted.iter().all(|(key, value)| existing[key] == *value) } {
            eprintln!("{} needs no change.", path.display());
            return Ok(());
        }
        if self.remove {
            text = edit::remove(&text, format, &entry_path)?;
        } else {
            for (key, value) in &wanted {
                text = edit::set(&text, format, &[&entry_path[..], &[key]].concat(), value)
                    .with_context(|| format!("{} is left alone", path.display()))?;
            }
        }
        // Only our entry is shown: the rest of the file may hold keys.
        let entry: serde_json::Value = wanted.into_iter().collect();
        println!(
            "{}: {} {}",
            path.display(),
            entry_path.join("."),
            if self.remove { "is removed".to_owned() } else { format!("= {entry}") }
        );
        if self.dry_run {
            eprintln!("Nothing was changed.");
        } else {
            file.replace(&text)?;
            eprintln!("Restart {} to apply it.", client.label);
        }
        Ok(())
    }

    fn file_of(&self, client: &Client) -> Result<PathBuf> {
        let mut files = Vec::new();
        for (root, name) in client.files.iter().filter(|(root, _)| (*root == Root::Project) == self.project) {
            let path = root.directory(&std::env::current_dir()?)?.join(name);
            if name.ends_with('/') {
                return Ok(path.join("mcp-warden.json"));
            }
            files.push(path);
        }
        files
            .iter()
            .find(|path| path.exists())
            .or(files.first())
            .cloned()
            .with_context(|| format!("{} has no config for a project", client.label))
    }
}
