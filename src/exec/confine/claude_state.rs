//! `~/.claude.json`, which lists Claude Code's MCP servers. Confined, it reads a copy in `~/.claude`.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use state::files;

use super::key_lines::{holds_key, is_secret};

/// Copies it without its keys, if it has changed since the last time. What a confined run wrote stays until then.
pub fn refresh_copy(user_home: &Path) -> Result<()> {
    let original = user_home.join(".claude.json");
    let (copy, stamp) = (user_home.join(".claude/.claude.json"), user_home.join(".claude/.copied-by-mcp-warden"));
    let changed = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    if copy.exists() && changed(&original) < changed(&stamp) {
        return Ok(());
    }
    let Some(text) = files::read_text(&original)? else { return Ok(()) };
    let mut state: Value = serde_json::from_str(&text)
        .ok()
        .with_context(|| format!("{} is not valid JSON. Start claude once outside, to mend it", original.display()))?;
    blank_keys("", &mut state);
    files::replace(&copy, format!("{state:#}").as_bytes())?;
    files::replace(&stamp, b"")
}

fn blank_keys(name: &str, value: &mut Value) {
    match value {
        Value::String(text) if is_secret(name, text) => text.clear(),
        Value::Object(members) => members.iter_mut().for_each(|(name, member)| blank_keys(name, member)),
        Value::Array(items) => {
            // In a command's arguments, a value is named by the word before it or by its own start.
            let mut previous = String::new();
            for item in items {
                let word = item.as_str().unwrap_or_default().to_owned();
                let option = if previous.starts_with('-') { previous.as_str() } else { "" };
                if holds_key(&word) {
                    *item = "".into();
                }
                blank_keys(option, item);
                previous = word;
            }
        }
        _ => {}
    }
}
