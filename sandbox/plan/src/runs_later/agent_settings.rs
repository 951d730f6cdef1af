//! The changes that an agent makes to its own settings in ordinary use, and that start no program.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scripts::parse;
use crate::no_follow::Entry;
use crate::project_directory::sha256;

/// The choices that Claude Code, Codex and Gemini save, as JSON pointers.
const HARMLESS: &str = "/$schema /model /model_reasoning_effort /effortLevel /theme /outputStyle /spinnerTipsEnabled \
    /alwaysThinkingEnabled /feedbackSurveyState /notice /tui /ui /security/auth/selectedType /disabledMcpjsonServers \
    /permissions/deny /permissions/ask";
/// The lists of answers to "always allow". An agent outside the sandbox would act on them without asking.
const APPROVALS: &str = "/permissions/allow /enabledMcpjsonServers";
/// Codex's answers to "trust this project?".
const TRUST: &str = "/projects";
const LARGEST_SETTINGS: u64 = 1 << 20;
const FILES: [&str; 3] = ["settings.json", "settings.local.json", "config.toml"];

/// Claude Code writes its state all the time. Only these members of it start anything.
const STATE: &str = ".claude.json";
const RUN_FROM_STATE: [&str; 2] = ["mcpServers", "env"];

#[derive(Debug, PartialEq)]
pub enum Change {
    Harmless,
    Approvals,
    Trust,
    Other,
}

/// One entry of a list in `APPROVALS`.
pub struct Approval {
    list: &'static str,
    rule: Value,
}

/// The parts of an agent's settings that matter, as digests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Digests {
    approvals: BTreeSet<String>,
    with_trust: String,
    without_trust: String,
}

impl Digests {
    /// `None` unless `file` is an agent's settings, in a form that the agent cannot read otherwise than we do.
    pub fn of(file: &Path, contents: &[u8]) -> Option<Self> {
        let is_of_an_editor = file.iter().any(|name| name == ".vscode" || name == ".zed");
        if is_of_an_editor || !FILES.iter().chain([&STATE]).any(|name| file.ends_with(name)) {
            return None;
        }
        let text = str::from_utf8(contents).ok()?.trim_start_matches('\u{feff}');
        let settings: Value =
            if file.ends_with("config.toml") { parse(file, text)? } else { serde_json::from_str(text).ok()? };
        let is_a_list = |list| settings.pointer(list).is_none_or(Value::is_array);
        if !APPROVALS.split(' ').all(is_a_list) {
            return None;
        }
        Some(Self::of_value(&if file.ends_with(STATE) { servers_in(&settings) } else { settings }))
    }

    pub fn of_no_file() -> Self {
        Self::of_value(&Value::Null)
    }

    fn of_value(settings: &Value) -> Self {
        let digest = |ignored: &[&str]| sha256(without(settings, "", ignored).to_string().as_bytes());
        Self {
            approvals: approvals_in(settings).iter().map(Approval::digest).collect(),
            with_trust: digest(&[HARMLESS, APPROVALS]),
            without_trust: digest(&[HARMLESS, APPROVALS, TRUST]),
        }
    }

    pub fn change_to(&self, after: &Self) -> Change {
        if self.without_trust != after.without_trust {
            Change::Other
        } else if !after.approvals.is_subset(&self.approvals) {
            Change::Approvals
        } else if self.with_trust != after.with_trust {
            Change::Trust
        } else {
            Change::Harmless
        }
    }

    /// Takes the approvals that are not among these out of the JSON `file`, and returns them.
    pub fn remove_new_approvals(&self, file: &Path) -> Result<Vec<Approval>> {
        let entry = Entry::at(file)?;
        let mut settings = read_json(&entry)?;
        let (old, new): (Vec<_>, Vec<_>) =
            approvals_in(&settings).into_iter().partition(|approval| self.approvals.contains(&approval.digest()));
        for list in APPROVALS.split(' ') {
            if let Some(rules) = settings.pointer_mut(list) {
                *rules = old.iter().filter(|it| it.list == list).map(|it| it.rule.clone()).collect();
            }
        }
        entry.overwrite(format!("{settings:#}\n").as_bytes())?;
        Ok(new)
    }
}

impl Approval {
    fn digest(&self) -> String {
        sha256(format!("{} {}", self.list, self.rule).as_bytes())
    }
}

/// Adds `approvals` to the settings in the command's private home, so that they last inside the sandbox.
pub fn add_approvals(private_settings: &Path, approvals: Vec<Approval>) -> Result<()> {
    let entry = Entry::at(private_settings)?;
    if entry.is_free() {
        entry.create(b"{}", 0o600)?;
    }
    let mut settings = read_json(&entry)?;
    let known: BTreeSet<String> = approvals_in(&settings).iter().map(Approval::digest).collect();
    for Approval { list, rule } in approvals.into_iter().filter(|approval| !known.contains(&approval.digest())) {
        let mut member = &mut settings;
        for name in list.split('/').skip(1) {
            let empty = if list.ends_with(name) { json!([]) } else { json!({}) };
            member = member.as_object_mut().context("it is no object")?.entry(name).or_insert(empty);
        }
        member.as_array_mut().context("it is no list")?.push(rule);
    }
    Ok(entry.overwrite(format!("{settings:#}\n").as_bytes())?)
}

fn read_json(file: &Entry) -> Result<Value> {
    Ok(serde_json::from_str(&textfile::decode(&file.read(LARGEST_SETTINGS)?).lossy())?)
}

fn approvals_in(settings: &Value) -> Vec<Approval> {
    let rules = |list| settings.pointer(list).and_then(Value::as_array).into_iter().flatten().cloned();
    APPROVALS.split(' ').flat_map(|list| rules(list).map(move |rule| Approval { list, rule })).collect()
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
    use super::Change::{Approvals, Harmless, Other, Trust};
    use super::*;

    #[test]
    fn only_saved_choices_may_stay() {
        let (local, hooks) = (".claude/settings.local.json", r#"{"hooks": {"Stop": ["a"]}}"#);
        for (file, before, after, expected) in [
            (local, "", r#"{"permissions": {"allow": ["Bash(ls)"], "deny": []}}"#, Approvals),
            (local, hooks, r#"{"model": "opus", "hooks": {"Stop": ["a"]}}"#, Harmless),
            (local, "\u{feff}{\r\n}", r#"{"theme": "dark"}"#, Harmless),
            (local, r#"{"permissions": {"allow": ["a", "b"]}}"#, r#"{"permissions": {"allow": ["b"]}}"#, Harmless),
            (local, r#"{"permissions": {"allow": ["a"]}}"#, r#"{"enabledMcpjsonServers": ["a"]}"#, Approvals),
            (local, "", r#"{"permissions": {"allow": "Bash"}}"#, Other),
            (local, "", hooks, Other),
            (local, hooks, "{}", Other),
            (local, "", r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#, Other),
            (local, "", r#"{"permissions/allow": 1}"#, Other),
            (local, "", r#"{"env": {"NODE_OPTIONS": "-r ./a"}}"#, Other),
            (local, "", r#"{"model": "a"} {"hooks": 1}"#, Other),
            (".codex/config.toml", "model = 'a'", "model = 'b'\n[projects.'/a']\ntrust_level = 'trusted'", Trust),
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
