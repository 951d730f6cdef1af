//! The result of `list_presets`.

use serde_json::{Map, Value, json};

use crate::config::{Approval, Disabled, Preset};
use crate::limits;
use crate::policy::{Allow, NamedCommand};

/// Longer lists are cut, so that one large preset leaves room for the others.
const LISTED_ITEMS: usize = 40;

/// One preset as the agent sees it. `problem` says why its calls would fail now.
pub fn entry(preset: &Preset, sealed: bool, problem: Option<String>, tools: &[(String, &str, &NamedCommand)]) -> Value {
    let mut entry = Map::new();
    entry.insert("name".into(), preset.name().into());
    entry.insert("description".into(), preset.description.as_str().into());
    entry.insert("kind".into(), preset.kind().into());
    entry.insert("approval".into(), in_force(preset.rules.approval, sealed).to_string().into());
    entry.extend(preset.rules.expires_at.map(|at| ("expires_at".into(), at.to_string().into())));
    entry.extend(problem.map(|problem| ("unavailable".into(), problem.into())));
    entry.extend(preset.rate_limit.map(|limit| ("rate_limit".into(), limit.to_string().into())));
    match &preset.rules.allow {
        Allow::Http(http) => {
            list(&mut entry, "allowed_methods", http.methods.iter().map(String::as_str));
            let every_path = (http.paths.is_empty() && !http.methods.is_empty()).then_some("/.*");
            list(&mut entry, "allowed_paths", http.paths.iter().map(|path| path.as_str()).chain(every_path));
            if !http.rules.is_empty() {
                list(&mut entry, "rules", http.rules.iter().map(ToString::to_string));
            }
            if !http.denied_paths.is_empty() {
                list(&mut entry, "denied_paths", http.denied_paths.iter().map(|path| path.as_str()));
            }
            entry.extend(http.only_graphql_queries.then(|| ("graphql".into(), "queries".into())));
            if !http.allowed_headers.is_empty() {
                list(&mut entry, "allowed_headers", http.allowed_headers.iter().map(String::as_str));
            }
            entry.insert("body_format".into(), json!(http.body_format));
        }
        Allow::Ssh(ssh) => {
            list(&mut entry, "allowed_commands", ssh.patterns.iter().map(|pattern| pattern.as_str()));
            let command = |command: &NamedCommand| {
                let tool =
                    tools.iter().find(|(_, owner, exposed)| *owner == preset.name() && exposed.name == command.name);
                let approval = command
                    .approval
                    .filter(|_| preset.rules.approval != Approval::Deny)
                    .unwrap_or(preset.rules.approval);
                json!({
                    "name": command.name, "description": command.description, "template": command.template, "params": command.parameters,
                    "approval": in_force(approval, sealed), "tool": tool.map(|(name, ..)| name),
                })
            };
            list(&mut entry, "commands", ssh.commands.iter().map(command));
            if let Some(sftp) = &ssh.sftp {
                list(&mut entry, "sftp_allowed_paths", sftp.remote.iter().map(String::as_str));
                list(&mut entry, "allowed_local_paths", sftp.local.roots.iter().map(String::as_str));
            }
        }
        Allow::Db(db) => {
            let queries = db.queries.iter().map(|it| json!({"name": it.name, "description": it.description, "param_types": it.types, "readonly": it.readonly}));
            list(&mut entry, "queries", queries);
        }
    }
    entry.into()
}

/// The whole result. Past the size of a result, later presets lose their details, and then their place.
pub fn result(entries: Vec<Value>, disabled: &[Disabled]) -> Value {
    let brief = |entry: &Value| -> Value {
        let keys = ["name", "description", "kind", "approval"];
        keys.iter().map(|key| (*key, entry[key].clone())).collect()
    };
    let size = |entry: &Value| entry.to_string().len() + 1;
    let disabled: Vec<Value> =
        disabled.iter().take(LISTED_ITEMS).map(|it| json!({"name": it.name, "problem": it.problem})).collect();
    let room = (limits::RESULT_BYTES - 512).saturating_sub(disabled.iter().map(size).sum());
    let mut spare = room.saturating_sub(entries.iter().map(|entry| size(&brief(entry))).sum());
    let (total, mut used, mut detailed) = (entries.len(), 0, 0);
    let mut presets = Vec::new();
    for entry in entries {
        let short = brief(&entry);
        let entry = match spare.checked_sub(size(&entry) - size(&short)) {
            Some(rest) => {
                (spare, detailed) = (rest, detailed + 1);
                entry
            }
            None => short,
        };
        used += size(&entry);
        if used > room {
            break;
        }
        presets.push(entry);
    }
    let mut result = Map::new();
    if detailed < total {
        let notice = format!(
            "Cut to fit: {} of {total} presets are listed, {detailed} of them with what they allow. \
             Every preset can be called, and a refused call says what is allowed.",
            presets.len()
        );
        result.insert("notice".into(), notice.into());
    }
    result.insert("presets".into(), presets.into());
    if !disabled.is_empty() {
        result.insert("disabled".into(), disabled.into());
    }
    result.into()
}

/// `auto` holds only while the seal does.
fn in_force(approval: Approval, sealed: bool) -> Approval {
    if approval == Approval::Auto && !sealed { Approval::Prompt } else { approval }
}

fn list<T: Into<Value>>(entry: &mut Map<String, Value>, key: &str, mut items: impl Iterator<Item = T>) {
    entry.insert(key.into(), items.by_ref().take(LISTED_ITEMS).collect());
    let more = items.count();
    if more > 0 {
        let notice = format!("`{key}` has {more} more entries. A refused call names the nearest ones.");
        entry.insert("notice".into(), notice.into());
    }
}
