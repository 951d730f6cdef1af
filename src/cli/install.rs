//! `install`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use crate::clients::command::our_command;
use crate::clients::document::{self, Format};
use crate::clients::edit;
use crate::clients::known::{CLIENTS, Client, Root};
use crate::context::Context;
use crate::edit::TextFile;

const ENTRY: &str = "mcp-warden";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden install claude-code")]
pub struct Install {
    /// The client
    #[arg(value_parser = installable_clients(), ignore_case = true)]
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
    connect: Option<PathBuf>,
}

/// OpenCode's entries have a form of their own, which `install` does not write.
fn installable_clients() -> Vec<&'static str> {
    CLIENTS.iter().map(|client| client.id).filter(|id| *id != "opencode").collect()
}

impl Install {
    pub fn run(self, context: &Context) -> Result<()> {
        let client = CLIENTS
            .iter()
            .find(|client| client.id.eq_ignore_ascii_case(&self.client))
            .context("there is no such client")?;
        let path = self.file_of(client)?;
        let left_alone = || format!("{} is left alone", path.display());
        let file = TextFile::read(&path)?;
        let format = Format::of(&path).context("the file is of no known kind")?;
        let tree = document::parse(file.text(), format).with_context(left_alone)?;

        let entry_path = [client.keys[0], &[ENTRY]].concat();
        let existing = document::value_at(&tree, &entry_path);
        let wanted = self.entry_for(client, context)?;
        let is_done =
            if self.remove { existing.is_null() } else { wanted.iter().all(|(key, value)| existing[key] == *value) };
        if is_done {
            eprintln!("{} needs no change.", path.display());
            return Ok(());
        }

        let mut text = file.text_with_unix_line_ends();
        if self.remove {
            text = edit::remove(&text, format, &entry_path)?;
            println!("{}: {} is removed", path.display(), entry_path.join("."));
        } else {
            for (key, value) in &wanted {
                let key_path = [entry_path.as_slice(), &[key]].concat();
                text = edit::set(&text, format, &key_path, value).with_context(left_alone)?;
            }
            // Only our entry is shown: the rest of the file may hold keys.
            println!("{}: {} = {}", path.display(), entry_path.join("."), Value::from_iter(wanted));
        }
        if self.dry_run {
            eprintln!("Nothing was changed.");
        } else {
            file.replace(&text)?;
            eprintln!("Restart {} to apply it.", client.label);
        }
        Ok(())
    }

    /// The keys and values of our entry, in the order in which they are written.
    fn entry_for(&self, client: &Client, context: &Context) -> Result<Vec<(&'static str, Value)>> {
        let mut words = our_command(context.home.dir())?;
        words.push("mcp".to_owned());
        if let Some(socket) = &self.connect {
            words.push("--connect".to_owned());
            words.push(std::path::absolute(socket)?.to_string_lossy().into_owned());
        }
        let mut entry = Vec::new();
        if client.names_the_transport() {
            entry.push(("type", json!("stdio")));
        }
        entry.push(("command", json!(words[0])));
        entry.push(("args", json!(words[1..])));
        Ok(entry)
    }

    fn file_of(&self, client: &Client) -> Result<PathBuf> {
        let mut candidates = Vec::new();
        for (root, name) in client.files {
            let is_in_project = *root == Root::Project;
            if is_in_project != self.project {
                continue;
            }
            let path = root.directory(&std::env::current_dir()?)?.join(name);
            if name.ends_with('/') {
                return Ok(path.join("mcp-warden.json"));
            }
            candidates.push(path);
        }
        let chosen = candidates.iter().find(|path| path.exists()).or(candidates.first());
        chosen.cloned().with_context(|| format!("{} has no config for a project", client.label))
    }
}
