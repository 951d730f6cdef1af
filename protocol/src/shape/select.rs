//! `response_fields`: dotted keys, with `[]` for each element of a list.

use std::collections::BTreeMap;

use super::json::{Json, members, push_member};
use crate::text::visible;

#[derive(Debug, Clone)]
pub struct Selection {
    paths: Vec<String>,
    root: Node,
}

#[derive(Debug, Clone, Default)]
struct Node {
    whole: bool,
    keys: BTreeMap<String, Node>,
    each: Option<Box<Node>>,
}

impl Selection {
    /// `None` for an empty list, which selects everything.
    pub fn parse(paths: &[String]) -> Result<Option<Self>, String> {
        let mut root = Node::default();
        for path in paths {
            let mut node = &mut root;
            for (index, step) in path.trim().split('.').enumerate() {
                let key = step.trim_end_matches("[]");
                if key.contains(['[', ']']) || (key.is_empty() && (index > 0 || step.is_empty())) {
                    return Err(format!(
                        "has `{}`, which is not a path such as a.b, items[].id or [].name",
                        visible(path)
                    ));
                }
                if !key.is_empty() {
                    node = node.keys.entry(key.to_owned()).or_default();
                }
                for _ in 0..(step.len() - key.len()) / 2 {
                    node = node.each.get_or_insert_default();
                }
            }
            node.whole = true;
        }
        Ok((!paths.is_empty()).then(|| Self { paths: paths.to_vec(), root }))
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    pub(super) fn apply_to_row(&self, row: &Json) -> Json {
        Json(self.root.each.as_deref().unwrap_or(&self.root).select(row.text()).unwrap_or_else(|| "null".to_owned()))
    }

    pub fn apply(&self, json: &Json) -> Json {
        let nothing = if json.text().starts_with('[') { "[]" } else { "{}" };
        Json(self.root.select(json.text()).unwrap_or_else(|| nothing.to_owned()))
    }
}

impl Node {
    /// `None` where the value has not the shape that the path expects.
    fn select(&self, value: &str) -> Option<String> {
        if self.whole || value == "null" {
            return Some(value.to_owned());
        }
        match (value.as_bytes().first(), &self.each) {
            (Some(b'['), Some(each)) => {
                let mut text = String::from("[");
                for item in members(value) {
                    push_member(&mut text, "", each.select(item.value).as_deref().unwrap_or("null"));
                }
                Some(text + "]")
            }
            (Some(b'{'), _) if !self.keys.is_empty() => {
                let mut text = String::from("{");
                for member in members(value) {
                    if let Some(selected) = self.keys.get(&member.name()).and_then(|node| node.select(member.value)) {
                        push_member(&mut text, member.key, &selected);
                    }
                }
                Some(text + "}")
            }
            _ => None,
        }
    }
}
