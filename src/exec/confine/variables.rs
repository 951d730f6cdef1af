//! Keeping secrets out of the command's environment.

use super::key_lines::{holds_key, is_secret};
use crate::exec::environment::Environment;

/// Returns the names of those that it took out.
pub fn drop_secrets(environment: &mut Environment, passed: &[String]) -> Vec<String> {
    let mut dropped = Vec::new();
    for (name, value) in environment.variables().clone() {
        let (shown, value) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
        if passed.contains(&shown) {
            continue;
        }
        if let Some(number) = shown.strip_prefix("GIT_CONFIG_KEY_") {
            dropped.extend(blank_git_setting(environment, number));
        } else if !shown.starts_with("GIT_CONFIG_VALUE_") && is_secret(&shown, &value) {
            environment.remove(&name);
            dropped.push(shown);
        }
    }
    dropped
}

/// git fails if one of a numbered pair is missing, so a setting that does nothing takes its place.
fn blank_git_setting(environment: &mut Environment, number: &str) -> Option<String> {
    let (key, value) = (format!("GIT_CONFIG_KEY_{number}"), format!("GIT_CONFIG_VALUE_{number}"));
    let line = format!("{} = {}", environment.text(&key)?, environment.text(&value).unwrap_or_default());
    holds_key(&line).then(|| {
        environment.set(&key, "mcp-warden.dropped");
        environment.set(&value, "");
        format!("{key} with its value")
    })
}
