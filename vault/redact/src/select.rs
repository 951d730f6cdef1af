//! A preset's `response_fields`, and an agent's `fields`: keeping only what they name.

use policy::{Selection, SelectionNode};
use protocol::json::{Json, members, push_member};

pub fn select(selection: &Selection, json: &Json) -> Json {
    select_with(selection, json, Lists::WhereNamed)
}

/// For an agent, which may write `title` for `[].title`. It is no guard, so it need not be strict.
pub(crate) fn select_through_lists(selection: &Selection, json: &Json) -> Json {
    select_with(selection, json, Lists::Anywhere)
}

/// Where a path goes into each element of a list.
#[derive(Clone, Copy, PartialEq)]
enum Lists {
    WhereNamed,
    Anywhere,
}

fn select_with(selection: &Selection, json: &Json, lists: Lists) -> Json {
    let nothing = if json.text().starts_with('[') { "[]" } else { "{}" };
    Json::from_edited(selected(&selection.root, json.text(), lists).unwrap_or_else(|| nothing.to_owned()))
}

/// For one row of a query, whose fields may be written as `name` or as `[].name`.
pub fn select_in_row(selection: &Selection, row: &Json) -> Json {
    let node = selection.root.each_element.as_deref().unwrap_or(&selection.root);
    Json::from_edited(selected(node, row.text(), Lists::WhereNamed).unwrap_or_else(|| "null".to_owned()))
}

/// `None` where the value has not the shape that the path expects.
fn selected(node: &SelectionNode, value: &str, lists: Lists) -> Option<String> {
    if node.is_whole || value == "null" {
        return Some(value.to_owned());
    }
    let each = node.each_element.as_deref().or((lists == Lists::Anywhere).then_some(node));
    if let Some(each) = each.filter(|_| value.starts_with('[')) {
        let mut text = String::from("[");
        for item in members(value) {
            push_member(&mut text, "", selected(each, item.value, lists).as_deref().unwrap_or("null"));
        }
        return Some(text + "]");
    }
    if value.starts_with('{') && !node.keys.is_empty() {
        let mut text = String::from("{");
        for member in members(value) {
            if let Some(below) = node.keys.get(&member.name()).and_then(|node| selected(node, member.value, lists)) {
                push_member(&mut text, member.key, &below);
            }
        }
        return Some(text + "}");
    }
    None
}
