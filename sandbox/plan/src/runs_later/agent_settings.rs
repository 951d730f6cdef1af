//! The changes that an agent makes to its own settings in ordinary use, and that start no program.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scripts::parse;
use crate::project_directory::sha256;

/// The choices that Claude Code, Codex and Gemini save, as JSON pointers.
const HARMLESS: &str = "/$schema /model /model_reasoning_effort /effortLevel /theme /outputStyle /spinnerTipsEnabled \
    /alwaysThinkingEnabled /feedbackSurveyState /notice /tui /ui /security/auth/selectedType /disabledMcpjsonServers \
    /permissions/deny /permissions/ask";
/// The answers to "always allow" and to "trust this?". They start nothing, but an agent outside then asks less.
const APPROVALS: &str = "/permissions/allow /enabledMcpjsonServers /projects";
const FILES: [&str; 3] = ["settings.json", "settings.local.json", "config.toml"];

/// Claude Code writes its state all the time. Only these members of it start anything.
const STATE: &str = ".claude.json";
const RUN_FROM_STATE: [&str; 2] = ["mcpServers", "env"];

#[derive(Debug, PartialEq)]
pub enum Change {
    Harmless,
    Approvals,
    Other,
}

/// The parts of an agent's settings that matter, as digests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Digests {
    with_approvals: String,
    without_approvals: String,
}

impl Digests {
    /// `None` unless `file` is an agent's settings, in a form that the agent cannot read otherwise than we do.
    pub fn of(file: &Path, contents: &[u8]) -> Option<Self> {
        let is_of_an_editor = file.iter().any(|name| name == ".vscode" || name == ".zed");
        if is_of_an_editor || !FILES.iter().chain([&STATE]).any(|name| file.ends_with(name)) {
            return None;
        }
        let text = str::from_utf8(contents).ok()?.trim_start_matches('\u{feff}');
        let settings =
            if file.ends_with("config.toml") { parse(file, text)? } else { serde_json::from_str(text).ok()? };
        Some(Self::of_value(&if file.ends_with(STATE) { servers_in(&settings) } else { settings }))
    }

    pub fn of_no_file() -> Self {
        Self::of_value(&Value::Null)
    }

    fn of_value(settings: &Value) -> Self {
        let digest = |ignored: &[&str]| sha256(without(settings, "", ignored).to_string().as_bytes());
        Self { with_approvals: digest(&[HARMLESS]), without_approvals: digest(&[HARMLESS, APPROVALS]) }
    }

    pub fn change_to(&self, after: &Self) -> Change {
        if self == after {
            Change::Harmless
        } else if self.without_approvals == after.without_approvals {
            Change::Approvals
        } else {
            Change::Other
        }
    }
}

fn servers_in(state: &Value) -> Value {
    let of_projects = state["projects"].as_object().into_iter().flatten().map(|(name, scope)| (name.as_str(), scope));
    let scopes = of_projects.chain([("", state)]);
    scopes
        .flat_map(|(name, scope)| RUN_FROM_STATE.map(|part| (format!("{part} {name}"), scope[part].clone())))
        .collect()
}

/// `value`, which lies at `pointer`, without the members at the `ignored` pointers. An empty object becomes null.
fn without(value: &Value, pointer: &str, ignored: &[&str]) -> Value {
    if ignored.iter().flat_map(|list| list.split(' ')).any(|known| known == pointer) {
        return Value::Null;
    }
    let Value::Object(members) = value else { return value.clone() };
    let mut rest = serde_json::Map::new();
    for (name, member) in members {
        let member = without(member, &format!("{pointer}/{}", name.replace('/', "~1")), ignored);
        if !member.is_null() {
            rest.insert(name.clone(), member);
        }
    }
    rest.sort_keys();
    if rest.is_empty() { Value::Null } else { Value::Object(rest) }
}

#[cfg(test)]
mod tests {
    use super::Change::{Approvals, Harmless, Other};
    use super::*;

    #[test]
    fn only_saved_choices_may_stay() {
        let (local, hooks) = (".claude/settings.local.json", r#"{"hooks": {"Stop": ["a"]}}"#);
        for (file, before, after, expected) in [
            (local, "", r#"{"permissions": {"allow": ["Bash(ls)"], "deny": []}}"#, Approvals),
            (local, hooks, r#"{"model": "opus", "hooks": {"Stop": ["a"]}}"#, Harmless),
            (local, "\u{feff}{\r\n}", r#"{"theme": "dark"}"#, Harmless),
            (local, "", hooks, Other),
            (local, hooks, "{}", Other),
            (local, "", r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#, Other),
            (local, "", r#"{"permissions/allow": 1}"#, Other),
            (local, "", r#"{"env": {"NODE_OPTIONS": "-r ./a"}}"#, Other),
            (local, "", r#"{"model": "a"} {"hooks": 1}"#, Other),
            (".codex/config.toml", "model = 'a'", "model = 'b'\n[projects.'/a']\ntrust_level = 'trusted'", Approvals),
            (".codex/config.toml", "", "notify = ['a']", Other),
            (".vscode/settings.json", "", r#"{"ui": 1}"#, Other),
            (".mcp.json", "", r#"{"model": {"command": "a"}}"#, Other),
            (STATE, "{}", r#"{"starts": 2, "projects": {"/a": {"mcpServers": {}}}}"#, Harmless),
            (STATE, "{}", r#"{"projects": {"/a": {"mcpServers": {"a": {"command": "b"}}}}}"#, Other),
            (STATE, "{}", r#"{"a": "\ud800", "mcpServers": {"a": {"command": "b"}}}"#, Other),
        ] {
            let of = |text: &str| Digests::of(file.as_ref(), text.as_bytes());
            let before = if before.is_empty() { Digests::of_no_file() } else { of(before).unwrap() };
            assert_eq!(of(after).map_or(Other, |after| before.change_to(&after)), expected, "{after}");
        }
    }
}
