//! An agent's `fields`. They are no guard, so a path goes into every list, and a key may have dots in it.

use protocol::json::{Json, members, push_member};
use protocol::result_limits::{Selection, SelectionNode};
use protocol::text::{clip, some_of};

/// Keeps what `selection` names. Gives a notice too if a path leads nowhere, since empty objects would look like an answer.
pub(crate) fn keep(selection: &Selection, json: &Json) -> (Json, Option<String>) {
    let kept = Json::from_edited(kept_of(&selection.root, json.text()).unwrap_or_else(|| "null".to_owned()));
    let missing: Vec<&String> = selection.paths.iter().filter(|path| !has_path(kept.text(), path)).collect();
    if missing.is_empty() {
        return (kept, None);
    }
    let mut first = json.text();
    while first.starts_with('[') {
        first = members(first).next().map_or("", |item| item.value);
    }
    let missing = some_of(missing.into_iter().map(|path| clip(path, 40)), 5);
    let names = clip(&some_of(members(first).map(|member| clip(&member.name(), 30)), 30), 300);
    (kept, Some(format!("Not in the body: {missing}. It has: {names}.")))
}

fn kept_of(node: &SelectionNode, value: &str) -> Option<String> {
    if node.is_whole || value == "null" {
        return Some(value.to_owned());
    }
    let (mut text, end) = match value.as_bytes().first()? {
        b'[' => (String::from("["), "]"),
        b'{' => (String::from("{"), "}"),
        _ => return None,
    };
    for member in members(value) {
        if member.key.is_empty() {
            push_member(&mut text, "", kept_of(node, member.value).as_deref().unwrap_or("null"));
        } else if let Some(below) = member.name().split('.').try_fold(node, |node, key| node.keys.get(key))
            && let Some(kept) = kept_of(below, member.value)
        {
            push_member(&mut text, member.key, &kept);
        }
    }
    Some(text + end)
}

/// An empty list or a `null` on the way counts, since the path may well be right.
fn has_path(value: &str, path: &str) -> bool {
    matches!(value, "null" | "[]")
        || members(value).any(|member| {
            if member.key.is_empty() {
                return member.value != "null" && has_path(member.value, path);
            }
            match path.strip_prefix(&member.name()) {
                Some("") => true,
                Some(rest) => rest.strip_prefix('.').is_some_and(|rest| has_path(member.value, rest)),
                None => false,
            }
        })
}
