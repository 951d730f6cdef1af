//! What an agent's private directory gets of the owner's: settings, plugins, this project's conversations, and the login.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::SFlag;
use sandbox::view::Bind;
use serde::Deserialize;
use serde_json::Value;

use super::{claude, conversations};
use crate::environment::Environment;
use crate::grants::GrantBuilder;
use crate::keys::Outcome;
use crate::view::Wanted;
use crate::view::copies::{Copies, read};
use crate::view::home::PrivateHome;
use crate::view::settings::Setting;

/// A file with one of these members is a login that its agent renews.
const TOKENS: [&str; 4] = ["refreshToken", "refresh_token", "accessToken", "access_token"];
/// Claude Code keeps the tokens of remote MCP servers in its login's file, under this name.
const OF_SERVERS: &str = "mcpOAuth";

/// The `[private]` table of a built-in profile. Its relative paths start at `directory`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrivateTable {
    directory: String,
    login: String,
    /// The agent prefers a key in one of these variables to its login.
    #[serde(default)]
    before_login: Vec<String>,
    /// These are copied without their keys. A directory stands for the files in it, and a `*` for any text in a name.
    settings: Vec<String>,
    overlays: Vec<String>,
}

pub struct Agent {
    name: String,
    directory: PathBuf,
    project: PathBuf,
    /// The owner's Claude Code keeps its state here.
    claude_state: Option<PathBuf>,
    login: PathBuf,
    before_login: Vec<String>,
    /// The real path of `login`, if the owner has that file.
    pub owners_login: Option<PathBuf>,
}

impl Agent {
    /// Adds to `wanted` what the view must show. `None` if the owner has granted the agent's own directory to write.
    pub fn plan(
        name: &str,
        table: &PrivateTable,
        [user, confined]: [&Environment; 2],
        project: &Path,
        grants: &mut GrantBuilder,
        wanted: &mut Wanted,
    ) -> Option<Self> {
        let directory = confined.expand(&table.directory)?;
        if grants.granted().writable().controls(&directory) {
            return None;
        }
        let below = |paths: &[String]| confined.expand_all(paths).into_iter().map(|path| directory.join(path));
        wanted.private.push(directory.clone());
        wanted.settings.extend(below(&table.settings));
        wanted.overlays.extend(below(&table.overlays));
        if name == "claude" {
            wanted.settings.push(conversations::of_claude(&directory, project).join("memory"));
        }
        let login = directory.join(&table.login);
        let is_trusted = |real: &PathBuf| real.is_file() && !grants.granted().can_read(real);
        let owners_login = grants.readable_by_default(&login).filter(is_trusted);
        let claude_state = (name == "claude").then(|| claude::owners_state(user)).flatten();
        let claude_state = claude_state.filter(|file| grants.is_listed_settings_file(file));
        owners_login.iter().for_each(|real| grants.note_written(real.clone()));
        Some(Self {
            name: name.to_owned(),
            directory,
            project: project.to_owned(),
            claude_state,
            login,
            before_login: table.before_login.clone(),
            owners_login,
        })
    }

    /// Where the private `settings.json` is kept, if the agent is Claude Code.
    pub fn claudes_settings(&self, home: &PrivateHome) -> Option<PathBuf> {
        let directory = home.kept(&home.layout.inside(&self.directory))?;
        (self.name == "claude").then(|| directory.join("settings.json"))
    }

    /// Call it after the settings have been copied. `placeholders` maps each preset's variable to its placeholder.
    pub fn prepare(&self, copies: &mut Copies, placeholders: &BTreeMap<String, String>) -> Result<()> {
        let home = copies.home;
        let Some(kept) = home.kept(&home.layout.inside(&self.directory)) else { return Ok(()) };
        home.change(&kept, |entry| entry.make_directory())?;
        self.share_login(copies, placeholders)?;
        if let Some(original) = &self.claude_state {
            claude::copy_into_private_home(original, &kept, copies, claude::placeholder_among(placeholders))?;
        }
        conversations::copy(&self.name, &self.directory, &self.project, copies)?;

        let is_agents = |file: &&PathBuf| file.parent() == Some(&self.directory);
        let warning = |file: &PathBuf| {
            format!(
                "{} holds a key that no preset of this run has, so the agent gets a stand-in. If it needs the key, give \
                 that a preset",
                file.display()
            )
        };
        let warnings: Vec<String> = copies.with_only_stand_ins.iter().filter(is_agents).map(warning).collect();
        copies.warnings.extend(warnings);
        Ok(())
    }

    /// A renewal ends the token that it replaces, so a copy would log the owner out. Both agents use the one file.
    fn share_login(&self, copies: &mut Copies, placeholders: &BTreeMap<String, String>) -> Result<()> {
        let home = copies.home;
        let inside = home.layout.inside(&self.login);
        let Some(kept) = home.kept(&inside) else { return Ok(()) };
        let contents = self.owners_login.as_deref().and_then(read).unwrap_or_default();
        let mut json: Value = serde_json::from_str(&textfile::decode(&contents).lossy()).unwrap_or_default();
        let of_servers = json.as_object_mut().and_then(|members| members.remove(OF_SERVERS));
        let (has_login, has_servers_tokens) = (has_token(&json), of_servers.as_ref().is_some_and(has_token));
        let has_other_key = self.before_login.iter().any(|variable| placeholders.contains_key(variable));
        let is_needed = !contents.is_empty() && !has_other_key && (has_login || !has_servers_tokens);
        let Some(real) = self.owners_login.as_ref().filter(|_| is_needed) else {
            // An empty file is the mount point of an earlier run. Any other is a login that was made inside.
            return home.change(&kept, |entry| match entry.status() {
                Some(status) if entry.is(SFlag::S_IFREG) && status.st_size == 0 => entry.clear(),
                _ => Ok(()),
            });
        };
        let has_presets_key = || -> Result<bool> {
            let outcome = copies.replacer.without_keys(&self.login, &contents)?;
            Ok(matches!(outcome, Outcome::Copy(copy) if copies.replacer.has_placeholder_in(&copy)))
        };
        if !has_login || has_presets_key()? {
            return copies.add(&Setting::new(self.login.clone()));
        }
        home.change(&kept, |entry| entry.make_file())?;
        copies.view.cover(Bind::writable(real, inside));
        let more = if has_servers_tokens { " beside the tokens of MCP servers" } else { "" };
        copies.warnings.push(format!(
            "{} holds a login{more}, and the command can read and renew it. An API key with a preset would stay out of its reach",
            self.login.display()
        ));
        Ok(())
    }
}

fn has_token(value: &Value) -> bool {
    let is_token =
        |name: &str, member: &Value| TOKENS.contains(&name) && member.as_str().is_some_and(|it| !it.is_empty());
    value.as_object().into_iter().flatten().any(|(name, member)| is_token(name, member) || has_token(member))
}
