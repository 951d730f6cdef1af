//! `response_fields`: keeping only what they name.

use protocol::json::{Json, members, push_member};
use protocol::result_limits::{Selection, SelectionNode};

pub fn select(selection: &Selection, json: &Json) -> Json {
    let nothing = if json.text().starts_with('[') { "[]" } else { "{}" };
    Json::from_edited(selected(&selection.root, json.text()).unwrap_or_else(|| nothing.to_owned()))
}

/// Selects in one row of a query, whose fields may be written as `name` or as `[].name`.
pub fn select_in_row(selection: &Selection, row: &Json) -> Json {
    let node = selection.root.each_element.as_deref().unwrap_or(&selection.root);
    Json::from_edited(selected(node, row.text()).unwrap_or_else(|| "null".to_owned()))
}

/// `None` where the value has not the shape that the path expects.
fn selected(node: &SelectionNode, value: &str) -> Option<String> {
    if node.is_whole || value == "null" {
        return Some(value.to_owned());
    }
    if let Some(each) = node.each_element.as_ref().filter(|_| value.starts_with('[')) {
        let mut text = String::from("[");
        for item in members(value) {
            push_member(&mut text, "", selected(each, item.value).as_deref().unwrap_or("null"));
        }
        return Some(text + "]");
    }
    if value.starts_with('{') && !node.keys.is_empty() {
        let mut text = String::from("{");
        for member in members(value) {
            if let Some(below) = node.keys.get(&member.name()).and_then(|node| selected(node, member.value)) {
                push_member(&mut text, member.key, &below);
            }
        }
        return Some(text + "}");
    }
    None
}
