//! Claude Code's `.claude.json`, which holds its MCP servers among much else. A profile cannot say what is done here.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use detect::{holds_key, is_secret};
use sandbox::writable::resolve;
use serde_json::{Value, json};

use crate::environment::Environment;
use crate::keys::Outcome;
use crate::view::copies::{Copies, LARGEST_FILE, stamp_of};

const FILE: &str = ".claude.json";
const HOLD_KEYS: [&str; 3] = ["mcpServers", "env", "primaryApiKey"];
/// Claude Code identifies a key by this many of its last characters.
const KEY_ENDING: usize = 20;
const MOST_APPROVED_KEYS: usize = 20;

/// The state of a Claude Code that writes the owner's own directory, as it does under Landlock alone.
pub struct ClaudeState {
    /// The state file that the confined command uses.
    pub file: PathBuf,
    /// The state file in the home directory, if `file` is our copy of it.
    original: Option<PathBuf>,
}

impl ClaudeState {
    /// `None` unless the command's environment has `CLAUDE_CONFIG_DIR`.
    pub fn of(user: &Environment, confined: &Environment) -> Option<Self> {
        let file = confined.expand("$CLAUDE_CONFIG_DIR")?.join(FILE);
        let original =
            user.expand("~").filter(|_| user.text("CLAUDE_CONFIG_DIR").is_none()).map(|home| home.join(FILE));
        Some(Self { file, original })
    }

    /// Brings the copy up to date, and returns warnings.
    pub fn prepare(&mut self, placeholder: Option<&str>) -> Result<Vec<String>> {
        let Some(original) = &self.original else {
            return Ok(Vec::new());
        };
        self.update_copy(original, placeholder)?;
        Ok(move_backups_with_keys(&self.file.with_file_name("backups"), original))
    }

    /// What a confined run wrote in the copy stays until the original changes.
    fn update_copy(&self, original: &Path, placeholder: Option<&str>) -> Result<()> {
        let stamp = self.file.with_file_name(".copied-by-mcp-warden");
        let changed = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_stale = changed(original).is_some() && (changed(original) >= changed(&stamp) || !self.file.exists());
        if !is_stale && placeholder.is_none() {
            return Ok(());
        }
        let Some(mut state) = read(if is_stale { original } else { &self.file })? else { return Ok(()) };
        if is_stale {
            blank_keys(&mut state);
        }
        placeholder.inspect(|placeholder| approve(&mut state, placeholder));
        write(&self.file, &format!("{state:#}"))?;
        if is_stale { write(&stamp, "") } else { Ok(()) }
    }

    /// `None` for a copy, whose servers never run outside the sandbox.
    pub fn owners_own(&self) -> Option<PathBuf> {
        self.original.is_none().then(|| self.file.clone())
    }
}

/// The placeholder that Claude Code would ask the user about, among those of a run by their variables.
pub fn placeholder_among(placeholders: &BTreeMap<String, String>) -> Option<&str> {
    placeholders.get("ANTHROPIC_API_KEY").map(String::as_str)
}

/// The state file of the owner's unconfined Claude Code.
pub fn owners_state(user: &Environment) -> Option<PathBuf> {
    Some(user.expand("$CLAUDE_CONFIG_DIR").or(user.expand("~"))?.join(FILE))
}

/// Brings the state in the private directory at `kept` up to date. Claude Code writes it all the time, so it is a lasting
/// copy even if the original has keys.
pub fn copy_into_private_home(
    original: &Path,
    kept: &Path,
    copies: &mut Copies,
    placeholder: Option<&str>,
) -> Result<()> {
    let (copy, stamp) = (kept.join(FILE), stamp_of(original, ""));
    if !copies.is_checked(&copy, &stamp)
        && let Some(mut state) = read(&resolve(original).real)?
    {
        blank_keys(&mut state);
        // Older versions keep there what was typed in every project.
        let projects = state.get_mut("projects").and_then(Value::as_object_mut).into_iter().flatten();
        projects.filter_map(|(_, project)| project.as_object_mut()).for_each(|it| drop(it.remove("history")));
        let text = format!("{state:#}").into_bytes();
        match copies.replacer.without_certain_keys(&text)? {
            Outcome::Unchanged => copies.keep(&copy, original, stamp, &text, false)?,
            Outcome::Copy(text) => copies.keep(&copy, original, format!("{stamp} replaced"), &text, false)?,
            Outcome::Absent => {}
        }
    }
    let Some(placeholder) = placeholder else { return Ok(()) };
    copies.home.change(&copy, |entry| {
        let state = entry.read(LARGEST_FILE).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        let Some(mut state) = state.filter(Value::is_object) else { return Ok(()) };
        approve(&mut state, placeholder);
        entry.replace(format!("{state:#}").as_bytes(), 0o600, None)
    })
}

fn read(file: &Path) -> Result<Option<Value>> {
    let Some(text) = textfile::read(file)? else { return Ok(None) };
    let state = serde_json::from_str::<Value>(&text)
        .ok()
        .filter(Value::is_object)
        .filter(|_| !file.is_symlink() || is_at_home(file));
    state.map(Some).with_context(|| format!("{} is not Claude Code's JSON. Mend it, or remove it", file.display()))
}

/// A link in the writable directory could lead to any file, which we would then copy into it.
fn is_at_home(file: &Path) -> bool {
    file.parent() == std::env::home_dir().as_deref()
}

/// Replaces `file` atomically, so no link that a confined run has left is followed.
fn write(file: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut new = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
        new.write_all(text.as_bytes())?;
        anyhow::Ok(new.persist(file)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", file.display()))
}

/// Marks the placeholder as approved. Each run has a new placeholder, so Claude Code would ask about it at every start.
fn approve(state: &mut Value, placeholder: &str) {
    let earlier = state["customApiKeyResponses"]["approved"].as_array().cloned().unwrap_or_default();
    let ending = Value::from(&placeholder[placeholder.len().saturating_sub(KEY_ENDING)..]);
    let approved: Vec<Value> = [ending].into_iter().chain(earlier).take(MOST_APPROVED_KEYS).collect();
    state["customApiKeyResponses"] = json!({"approved": approved, "rejected": []});
}

/// An unconfined Claude Code keeps whole copies of the original in a directory that the command can read.
/// Returns a warning for each copy that may hold a key.
fn move_backups_with_keys(backups: &Path, original: &Path) -> Vec<String> {
    let mut warnings = Vec::new();
    let entries = backups.read_dir().into_iter().flatten().flatten().filter(|_| !backups.is_symlink());
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".claude.json.")) {
        let (backup, safe) = (entry.path(), original.with_file_name(entry.file_name()));
        if read(&backup).is_ok_and(|state| state.is_none_or(|mut state| !blank_keys(&mut state))) {
            continue;
        }
        let is_moved = safe.symlink_metadata().is_err() && std::fs::rename(&backup, &safe).is_ok();
        let outcome =
            if is_moved { format!("was moved to {}", safe.display()) } else { "can be read by the command".to_owned() };
        warnings.push(format!("{} may hold a key, and {outcome}", backup.display()));
    }
    warnings
}

/// Empties each key in `value`, and returns whether there was any. Outside the members in `HOLD_KEYS` only a value's
/// form counts, since much that is harmless there has "token" in its name.
fn blank_keys(value: &mut Value) -> bool {
    let mut found = false;
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                found |=
                    if HOLD_KEYS.contains(&name.as_str()) { blank_by_name(name, member) } else { blank_keys(member) };
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| found |= blank_keys(item)),
        text => found = blank_by_name("", text),
    }
    found
}

fn blank_by_name(name: &str, value: &mut Value) -> bool {
    let mut found = false;
    match value {
        Value::String(text) if is_secret(name, text) => {
            text.clear();
            found = true;
        }
        Value::Object(members) => members.iter_mut().for_each(|(name, member)| found |= blank_by_name(name, member)),
        Value::Array(items) => {
            // In a command's arguments, a value is named by the word before it or by its own start.
            let mut previous = String::new();
            for item in items {
                let word = item.as_str().unwrap_or_default().to_owned();
                if holds_key(&word) {
                    (*item, found) = ("".into(), true);
                }
                found |= blank_by_name(if previous.starts_with('-') { &previous } else { "" }, item);
                previous = word;
            }
        }
        _ => {}
    }
    found
}
