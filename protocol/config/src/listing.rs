//! The result of `list_presets`.

use policy::{ExposedTool, Preset};
use protocol::limits;
use serde_json::{Map, Value, json};

use crate::file::Disabled;
use crate::listed_preset::{LISTED_ITEMS, ListedPreset};
use crate::protocols;
use crate::seal::Seal;

/// One preset as the agent sees it. `problem` says why its calls would fail now.
pub fn entry(preset: &Preset, seal: Seal, problem: Option<String>, tools: &[ExposedTool]) -> Value {
    let mut entry = ListedPreset::new(preset, seal, tools);
    entry.set("name", preset.name().into());
    entry.set("description", preset.description.as_str().into());
    entry.set("kind", preset.kind().name().into());
    entry.set("approval", entry.approval_of(None).to_string().into());
    if let Some(at) = preset.rules.expires_at {
        entry.set("expires_at", at.to_string().into());
    }
    if let Some(problem) = problem {
        entry.set("unavailable", problem.into());
    }
    if let Some(limit) = preset.rate_limit {
        entry.set("rate_limit", limit.to_string().into());
    }
    protocols::list_rules(&preset.rules.allow, &mut entry);
    entry.into_json()
}

/// The whole result. Past the size of a result, later presets lose their details, and then their place.
pub fn result(entries: Vec<Value>, disabled: &[Disabled]) -> Value {
    let disabled: Vec<Value> = disabled
        .iter()
        .take(LISTED_ITEMS)
        .map(|preset| json!({"name": preset.name, "problem": preset.problem}))
        .collect();
    let limit = (limits::RESULT_BYTES - 512).saturating_sub(disabled.iter().map(size_of).sum());
    let mut bytes_for_details = limit.saturating_sub(entries.iter().map(|entry| size_of(&brief(entry))).sum());
    let total = entries.len();
    let mut presets = Vec::new();
    let mut used_bytes = 0;
    let mut detailed = 0;
    for entry in entries {
        let mut shown = brief(&entry);
        if let Some(left) = bytes_for_details.checked_sub(size_of(&entry) - size_of(&shown)) {
            bytes_for_details = left;
            detailed += 1;
            shown = entry;
        }
        used_bytes += size_of(&shown);
        if used_bytes > limit {
            break;
        }
        presets.push(shown);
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

fn brief(entry: &Value) -> Value {
    ["name", "description", "kind", "approval"].iter().map(|key| (*key, entry[key].clone())).collect()
}

fn size_of(entry: &Value) -> usize {
    entry.to_string().len() + 1
}
