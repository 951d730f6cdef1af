//! How two versions of a preset differ, and which differences widen access. Only those need the owner.
//!
//! A difference counts as narrowing only where that is certain. A key that is not named here widens.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::approval::Approval;
use crate::http::git::rules::GIT_LISTS;
use crate::http::rule::Rule;
use crate::http::rules::HttpRules;
use crate::kinds::Allow;
use crate::mcp::rules::{McpRules, ToolPattern};
use crate::preset::Preset;
use crate::secret_name::looks_like_a_key;
use crate::ssh::command::NamedCommand;
use crate::ssh::rules::SshRules;
use crate::unlisted::Unlisted;

#[derive(Debug)]
pub struct Change {
    pub effect: Effect,
    /// In the owner's words.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Widens,
    /// Or leaves access as it is.
    Narrows,
}

/// Whether `after` lets no call through, and asks about no call less, than `before`.
pub fn only_narrows(before: &Preset, after: &Preset) -> bool {
    changes(before, after).iter().all(|change| change.effect == Effect::Narrows)
}

/// Every difference, with those that widen first.
pub fn changes(before: &Preset, after: &Preset) -> Vec<Change> {
    let mut comparison = Comparison { before, after, changes: Vec::new() };
    let old_table = table_of(before);
    let new_table = table_of(after);
    let keys: BTreeSet<&String> = old_table.keys().chain(new_table.keys()).collect();
    for key in keys {
        let old = old_table.get(key).unwrap_or(&Value::Null);
        let new = new_table.get(key).unwrap_or(&Value::Null);
        if old != new {
            comparison.compare_key(key, old, new);
        }
    }
    if let (Allow::Http(old), Allow::Http(new)) = (&before.rules.allow, &after.rules.allow)
        && new.opens_addresses_of(old)
    {
        comparison.note(Effect::Widens, "a guarded repository's other addresses are no longer all closed".to_owned());
    }
    comparison.changes.sort_by_key(|change| change.effect);
    comparison.changes
}

struct Comparison<'a> {
    before: &'a Preset,
    after: &'a Preset,
    changes: Vec<Change>,
}

impl Comparison<'_> {
    fn compare_key(&mut self, key: &str, old: &Value, new: &Value) {
        use Effect::{Narrows, Widens};
        match (key, &self.before.rules.allow, &self.after.rules.allow) {
            ("rules", Allow::Http(before), Allow::Http(after)) => self.compare_rules(before, after),
            ("commands", Allow::Ssh(before), Allow::Ssh(after)) => self.compare_commands(before, after),
            ("tool_approvals", Allow::Mcp(before), Allow::Mcp(after)) => self.compare_tool_approvals(before, after),
            // Without the key, every tool is allowed.
            ("allowed_tools", ..) if old.is_null() || new.is_null() => {
                self.note(widens_if(new.is_null()), format!("{key} was {}, and is {}", shown(old), shown(new)));
            }
            // For these two, an empty list means a wide default.
            ("allowed_paths" | "allowed_local_paths", ..) if items(old).is_empty() || items(new).is_empty() => {
                let effect = widens_if(key == "allowed_local_paths" || !items(old).is_empty());
                self.note(effect, format!("{key} was {}, and is {}", shown(old), shown(new)));
            }
            (
                "allowed_methods"
                | "allowed_paths"
                | "allowed_headers"
                | "allowed_parameters"
                | "allowed_commands"
                | "allowed_tools"
                | "env"
                | "sftp_allowed_paths"
                | "allowed_local_paths"
                | "redirect_hosts"
                | "queries",
                ..,
            ) => self.compare_lists(key, old, new, Widens, Narrows),
            ("denied_paths" | "denied_commands" | "denied_tools" | "hidden_fields", ..) => {
                self.compare_lists(key, old, new, Narrows, Widens)
            }
            // Without `git`, other rules may reach git's paths, so losing the table widens too.
            ("git", ..) if old.is_object() && new.is_object() => self.compare_git(old, new),
            ("auth", ..) => self.compare_auth(old, new),
            _ if key.ends_with("secret") => self.note(Widens, described_change(key, old, new, true)),
            _ => {
                let effect = widens_if(!self.value_narrows(key, new));
                self.note(effect, format!("{key} was {}, and is {}", shown(old), shown(new)));
            }
        }
    }

    fn value_narrows(&self, key: &str, new: &Value) -> bool {
        let (before, after) = (self.before, self.after);
        match key {
            "description" | "expose_as_tools" => true,
            "approval" => after.rules.approval >= before.rules.approval,
            // Where no call asked before, even a window asks more.
            "approval_window_seconds" => {
                let now_asks = before.never_asks() && !after.never_asks();
                after.window_seconds <= before.window_seconds || now_asks
            }
            "expires_at" => match (before.rules.expires_at, after.rules.expires_at) {
                (None, _) => true,
                (Some(_), None) => false,
                (Some(old), Some(new)) => new <= old,
            },
            "rate_limit" => match (before.rate_limit, after.rate_limit) {
                (None, _) => true,
                (Some(_), None) => false,
                (Some(old), Some(new)) => new.calls <= old.calls && new.seconds >= old.seconds,
            },
            "graphql" => matches!(&after.rules.allow, Allow::Http(http) if http.only_graphql_queries),
            "sql" => {
                matches!((&before.rules.allow, &after.rules.allow), (Allow::Db(old), Allow::Db(new)) if new.sql <= old.sql)
            }
            "unlisted" => after.rules.allow.unlisted() == Unlisted::Refuse,
            "allow_sftp" | "allow_files" | "allow_sampling" | "allow_elicitation" => new.as_bool() != Some(true),
            _ => false,
        }
    }

    fn compare_auth(&mut self, old: &Value, new: &Value) {
        let keys: BTreeSet<&String> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        let secrets = [self.before.secrets(), self.after.secrets()].concat();
        for key in keys.into_iter().filter(|key| old[key] != new[key]) {
            let is_secret = |value: &Value| value.as_str().is_some_and(|name| secrets.contains(&name.trim()));
            let names_a_secret = key == "secrets" || is_secret(&old[key]) || is_secret(&new[key]);
            self.note(Effect::Widens, described_change(&format!("auth.{key}"), &old[key], &new[key], names_a_secret));
        }
    }

    fn compare_git(&mut self, old: &Value, new: &Value) {
        for key in GIT_LISTS {
            self.compare_lists(&format!("git.{key}"), &old[key], &new[key], Effect::Widens, Effect::Narrows);
        }
        self.compare_lists(
            "git.ssh_remotes",
            &old["ssh_remotes"],
            &new["ssh_remotes"],
            Effect::Widens,
            Effect::Narrows,
        );
        let (old, new) = (&old["push_approval"], &new["push_approval"]);
        if old != new {
            let is_as_strict = self.is_as_strict(push_approval(self.after), push_approval(self.before));
            self.note(widens_if(!is_as_strict), described_change("git.push_approval", old, new, false));
        }
    }

    fn compare_lists(&mut self, key: &str, old: &Value, new: &Value, of_adding: Effect, of_removing: Effect) {
        for item in items(new).iter().filter(|item| !items(old).contains(item)) {
            self.note(of_adding, format!("{key} gains {}", shown(item)));
        }
        for item in items(old).iter().filter(|item| !items(new).contains(item)) {
            self.note(of_removing, format!("{key} loses {}", shown(item.get("name").unwrap_or(item))));
        }
    }

    fn compare_rules(&mut self, before: &HttpRules, after: &HttpRules) {
        let has_methods_of = |rule: &Rule, other: &Rule| other.methods.iter().all(|name| rule.methods.contains(name));
        for new in after.rules.iter().filter(|new| !before.rules.contains(new)) {
            let was_allowed = before.rules.iter().any(|old| {
                old.path == new.path && has_methods_of(old, new) && self.is_as_strict(new.approval, old.approval)
            });
            let effect = widens_if(!was_allowed && new.approval != Some(Approval::Deny));
            self.note(effect, format!("rules gains {new}"));
        }
        for old in before.rules.iter().filter(|old| !after.rules.contains(old)) {
            let is_replaced = after.rules.iter().any(|new| {
                old.path == new.path && has_methods_of(new, old) && self.is_as_strict(new.approval, old.approval)
            });
            // Its calls may now fall to a looser rule, to the lists, or to a prompt as unlisted.
            let of_lists = (!after.methods.is_empty()).then_some(None);
            let of_unlisted = (after.unlisted == Unlisted::Prompt).then_some(Some(Approval::Prompt));
            let of_git = after.git.iter().flat_map(|git| [None, git.push_approval]);
            let mut remaining =
                after.rules.iter().map(|rule| rule.approval).chain(of_lists).chain(of_unlisted).chain(of_git);
            let guarded_nothing = remaining.all(|approval| self.is_as_strict(approval, old.approval));
            self.note(widens_if(!is_replaced && !guarded_nothing), format!("rules loses {old}"));
        }
    }

    fn compare_commands(&mut self, before: &SshRules, after: &SshRules) {
        for new in after.commands.iter().filter(|new| !before.commands.contains(new)) {
            let was_allowed = before.commands.iter().any(|old| self.is_same_or_stricter(new, old));
            let effect = widens_if(!was_allowed && new.approval != Some(Approval::Deny));
            self.note(effect, format!("commands gains {}", new.describe()));
        }
        for old in before.commands.iter().filter(|old| !after.commands.contains(old)) {
            let is_replaced = after.commands.iter().any(|new| self.is_same_or_stricter(new, old));
            // Its approval also held for the same line as a plain command.
            let of_patterns = (!after.patterns.is_empty()).then_some(None);
            let of_unlisted = (after.unlisted == Unlisted::Prompt).then_some(Some(Approval::Prompt));
            let mut remaining = of_patterns.into_iter().chain(of_unlisted);
            let guarded_nothing = remaining.all(|approval| self.is_as_strict(approval, old.approval));
            self.note(widens_if(!is_replaced && !guarded_nothing), format!("commands loses {}", old.describe()));
        }
    }

    /// An entry takes the place of the server's approval for its tools, and of several the strictest holds.
    fn compare_tool_approvals(&mut self, before: &McpRules, after: &McpRules) {
        let approval_in = |rules: &McpRules, wanted: &ToolPattern| {
            rules.approvals.iter().find(|(pattern, _)| pattern == wanted).map(|(_, approval)| *approval)
        };
        for (pattern, new) in after.approvals.iter().filter(|entry| !before.approvals.contains(entry)) {
            let is_as_strict = self.is_as_strict(Some(*new), approval_in(before, pattern));
            self.note(widens_if(!is_as_strict), format!("tool_approvals has {} as {new}", pattern.source));
        }
        for (pattern, old) in before.approvals.iter().filter(|(pattern, _)| approval_in(after, pattern).is_none()) {
            let mut remaining = after.approvals.iter().map(|(_, approval)| Some(*approval)).chain([None]);
            let guarded_nothing = remaining.all(|approval| self.is_as_strict(approval, Some(*old)));
            self.note(widens_if(!guarded_nothing), format!("tool_approvals loses {} as {old}", pattern.source));
        }
    }

    fn is_same_or_stricter(&self, new: &NamedCommand, old: &NamedCommand) -> bool {
        new.name == old.name
            && new.template == old.template
            && new.parameters == old.parameters
            && new.max_output_bytes == old.max_output_bytes
            && self.is_as_strict(new.approval, old.approval)
    }

    /// Compares two rules' own approvals. `None` stands for the preset's. A preset that is `deny` counts as
    /// `prompt` here, or anything could be added to it for the day when it is switched on.
    fn is_as_strict(&self, new: Option<Approval>, old: Option<Approval>) -> bool {
        // Under an `auto` preset it changes nothing yet, but it would outlast the owner's switch to `prompt`.
        if new == Some(Approval::Auto) && old != new {
            return false;
        }
        let usual = self.after.rules.approval.min(Approval::Prompt);
        new.unwrap_or(usual) >= old.unwrap_or(usual)
    }

    fn note(&mut self, effect: Effect, text: String) {
        self.changes.push(Change { effect, text });
    }
}

/// A key may have been pasted in place of a secret's name, and is then not repeated.
fn described_change(key: &str, old: &Value, new: &Value, names_a_secret: bool) -> String {
    let (old, new) = (shown(old), shown(new));
    if names_a_secret && (looks_like_a_key(&old) || looks_like_a_key(&new)) {
        return format!("{key} has changed");
    }
    format!("{key} was {old}, and is {new}")
}

fn push_approval(preset: &Preset) -> Option<Approval> {
    match &preset.rules.allow {
        Allow::Http(http) => http.git.as_ref()?.push_approval,
        _ => None,
    }
}

fn widens_if(condition: bool) -> Effect {
    if condition { Effect::Widens } else { Effect::Narrows }
}

fn table_of(preset: &Preset) -> Map<String, Value> {
    serde_json::from_str(&preset.canonical).expect("a preset's canonical form is a JSON object")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "not set".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
