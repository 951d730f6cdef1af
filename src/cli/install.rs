//! `install`.

use std::path::{Path, PathBuf};

use admin::edit::TextFile;
use admin::service_sockets;
use anyhow::{Context as _, Result, bail, ensure};
use clients::command::our_command;
use clients::document::{self, Format};
use clients::known::{CLIENTS, Client, File, has_servers_at_the_top, nesting};
use clients::{edit, place, profiles};
use protocol::text::{some_of, visible};
use serde_json::{Value, json};

use crate::context::Context;
use crate::output::warn;

const ENTRY: &str = "mcp-warden";
const DEFAULT_PROFILE: &str = "Default";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden install claude-code")]
pub struct Install {
    /// The client
    #[arg(value_parser = installable_clients(), ignore_case = true)]
    client: String,
    /// Use the current project's config instead of your own
    #[arg(long)]
    project: bool,
    /// Use this profile of VS Code instead of the default one
    #[arg(long, value_name = "NAME", conflicts_with = "project")]
    profile: Option<String>,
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
        let mut path = self.file_of(client)?;
        if let Some(name) = &self.profile {
            ensure!(client.is_vs_code(), "--profile is only for vscode and vscode-insiders");
            path = file_of_profile(&path, name)?;
        } else if client.is_vs_code() && !self.project {
            mention_other_profiles(&path);
        }
        let left_alone = || format!("{} is left alone", path.display());
        let file = TextFile::read(&path)?;
        let format = Format::of(&path).unwrap_or(Format::Json);
        let tree = document::parse(file.text(), format).with_context(left_alone)?;

        let is_at_the_top = client.is_copilot() && has_servers_at_the_top(&path, &tree);
        let mut entry_path = if is_at_the_top { vec![ENTRY] } else { [client.keys[0], &[ENTRY]].concat() };
        if !self.remove {
            // Where the client has nested our entry, it reads nothing beside that.
            entry_path.extend(nesting(document::value_at(&tree, &entry_path)));
        }
        let existing = document::value_at(&tree, &entry_path);
        let wanted = self.entry_for(client, context)?;
        if let Some(socket) = self.connect.as_ref().filter(|_| !self.remove && !self.dry_run) {
            service_sockets::remember(&context.home, socket)?;
        }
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
        for file in client.files.iter().filter(|file| place::is_in_project(file.spelled()) == self.project) {
            let Some(path) = place::expand(file.spelled(), &std::env::current_dir()?)?.pop() else { continue };
            match file {
                File::Main(spelled) if spelled.ends_with('/') => return Ok(path.join("mcp-warden.json")),
                File::Main(_) => return Ok(path),
                File::IfThere(_) if path.exists() => return Ok(path),
                File::IfThere(_) | File::Other(_) => {}
            }
        }
        bail!("{} has no config for a project", client.label)
    }
}

fn file_of_profile(default_file: &Path, name: &str) -> Result<PathBuf> {
    let profiles = profiles::beside(default_file)?;
    match profiles.iter().find(|profile| profile.name == name) {
        Some(profile) => Ok(profile.file.clone()),
        None if name == DEFAULT_PROFILE => Ok(default_file.to_owned()),
        None => {
            let names = profiles.iter().map(|profile| profile.name.as_str()).chain([DEFAULT_PROFILE]);
            bail!("there is no profile `{}`. Profiles: {}", visible(name), visible(&some_of(names, usize::MAX)))
        }
    }
}

/// Someone who works in another profile would otherwise see success, and no server.
fn mention_other_profiles(default_file: &Path) {
    match profiles::beside(default_file) {
        Ok(profiles) => {
            for profile in profiles.iter().filter(|profile| profile.file != default_file) {
                eprintln!("Profile `{}` has servers of its own. For it, add --profile.", visible(&profile.name));
            }
        }
        Err(error) => warn(format!("{error:#}")),
    }
}
