//! Adding the entry that starts `mcp-warden mcp` to a client's config, and removing it.

use std::path::{Path, PathBuf};

use admin::Home;
use admin::edit::TextFile;
use anyhow::{Context, Result, bail, ensure};
use places::clients::File;
use protocol::text::{some_of, visible};
use serde_json::{Value, json};

use crate::command::our_command;
use crate::document::{self, Format};
use crate::known::{CLIENTS, Client, has_servers_at_the_top, nesting};
use crate::{edit, place, profiles};

const ENTRY: &str = "mcp-warden";
const DEFAULT_PROFILE: &str = "Default";

/// Which of a client's configs is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location<'a> {
    User,
    /// The project in the current directory.
    Project,
    /// The VS Code profile of this name.
    Profile(&'a str),
}

/// The file of a client that our entry belongs in.
pub struct Target {
    pub client: &'static Client,
    pub path: PathBuf,
    is_default_profile: bool,
}

/// A change to a client's file that has not been saved yet.
pub struct Change {
    /// It shows only our entry, since the rest of the file may hold keys.
    pub description: String,
    file: TextFile,
    text: String,
}

/// OpenCode's entries have a form of their own, which `install` does not write.
pub fn installable_clients() -> Vec<&'static str> {
    CLIENTS.iter().filter(|client| !client.is_opencode()).map(|client| client.id).collect()
}

impl Target {
    pub fn find(client_id: &str, location: Location<'_>) -> Result<Self> {
        let client = CLIENTS.iter().find(|client| client.id.eq_ignore_ascii_case(client_id));
        let client = client.context("there is no such client")?;
        let mut path = file_of(client, location == Location::Project)?;
        if let Location::Profile(name) = location {
            ensure!(client.is_vs_code(), "--profile is only for vscode and vscode-insiders");
            path = file_of_profile(&path, name)?;
        }
        Ok(Self { client, path, is_default_profile: client.is_vs_code() && location == Location::User })
    }

    /// If this is VS Code's default profile, the names of the profiles that do not read its servers.
    pub fn other_profiles(&self) -> Result<Vec<String>> {
        if !self.is_default_profile {
            return Ok(Vec::new());
        }
        let profiles = profiles::beside(&self.path)?.into_iter();
        Ok(profiles.filter(|profile| profile.file != self.path).map(|profile| profile.name).collect())
    }

    /// `None` if the file has the entry already. With `service`, the entry connects to that socket.
    pub fn add_entry(&self, home: &Home, service: Option<&Path>) -> Result<Option<Change>> {
        let (file, tree) = self.read()?;
        let mut entry_path = self.entry_path(&tree);
        // Where the client has nested our entry, it reads no key beside the nested table.
        entry_path.extend(nesting(document::value_at(&tree, &entry_path)));
        let existing = document::value_at(&tree, &entry_path);
        let wanted = self.entry(home, service)?;
        if wanted.iter().all(|(key, value)| existing[key] == *value) {
            return Ok(None);
        }
        let mut text = file.text_with_unix_line_ends();
        for (key, value) in &wanted {
            let key_path = [entry_path.as_slice(), &[key]].concat();
            text = edit::set(&text, self.format(), &key_path, value).with_context(|| self.left_alone())?;
        }
        let description = format!("{} = {}", entry_path.join("."), Value::from_iter(wanted));
        Ok(Some(Change { description, file, text }))
    }

    /// `None` if the file has no such entry.
    pub fn remove_entry(&self) -> Result<Option<Change>> {
        let (file, tree) = self.read()?;
        let entry_path = self.entry_path(&tree);
        if document::value_at(&tree, &entry_path).is_null() {
            return Ok(None);
        }
        let text = edit::remove(&file.text_with_unix_line_ends(), self.format(), &entry_path)?;
        Ok(Some(Change { description: format!("{} is removed", entry_path.join(".")), file, text }))
    }

    fn read(&self) -> Result<(TextFile, Value)> {
        let file = TextFile::read(&self.path)?;
        let tree = document::parse(file.text(), self.format()).with_context(|| self.left_alone())?;
        Ok((file, tree))
    }

    fn format(&self) -> Format {
        Format::of(&self.path).unwrap_or(Format::Json)
    }

    fn left_alone(&self) -> String {
        format!("{} is left alone", self.path.display())
    }

    fn entry_path(&self, tree: &Value) -> Vec<&'static str> {
        if self.client.is_copilot() && has_servers_at_the_top(&self.path, tree) {
            return vec![ENTRY];
        }
        [self.client.keys[0], &[ENTRY]].concat()
    }

    /// The keys and values of our entry, in the order in which they are written.
    fn entry(&self, home: &Home, service: Option<&Path>) -> Result<Vec<(&'static str, Value)>> {
        let mut words = our_command(home.dir())?;
        words.push("mcp".to_owned());
        if let Some(socket) = service {
            words.push("--connect".to_owned());
            words.push(std::path::absolute(socket)?.to_string_lossy().into_owned());
        }
        let mut entry = Vec::new();
        if self.client.names_the_transport() {
            entry.push(("type", json!("stdio")));
        }
        entry.push(("command", json!(words[0])));
        entry.push(("args", json!(words[1..])));
        Ok(entry)
    }
}

impl Change {
    pub fn save(&self) -> Result<()> {
        self.file.replace(&self.text)
    }
}

fn file_of(client: &Client, in_project: bool) -> Result<PathBuf> {
    for file in client.files.iter().filter(|file| place::is_in_project(file.spelled()) == in_project) {
        let Some(path) = place::expand(file.spelled(), &std::env::current_dir()?)?.pop() else { continue };
        match file {
            File::Main(pattern) if pattern.ends_with('/') => return Ok(path.join("mcp-warden.json")),
            File::Main(_) => return Ok(path),
            File::IfThere(_) if path.exists() => return Ok(path),
            File::IfThere(_) | File::Other(_) => {}
        }
    }
    bail!("{} has no config for a project", client.label)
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
