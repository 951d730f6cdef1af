//! What a preset says about its results: how large, which fields, and which are hidden.
//!
//! These are plain values, so that the redactor can apply them without naming the rules.

use std::collections::BTreeMap;

use crate::limits;
use crate::text::visible;

#[derive(Debug, Clone, Default)]
pub struct ResultLimits {
    /// The preset's `max_response_bytes`. Without that key, a result is cut to fit an agent's context.
    pub max_bytes: Option<usize>,
    /// `response_fields`.
    pub fields: Option<Selection>,
    /// `hidden_fields`.
    pub hidden: Vec<String>,
}

/// Dotted keys, with `[]` for each element of a list.
#[derive(Debug, Clone)]
pub struct Selection {
    pub paths: Vec<String>,
    pub root: SelectionNode,
}

#[derive(Debug, Clone, Default)]
pub struct SelectionNode {
    /// A path ends here, so all below is selected.
    pub is_whole: bool,
    pub keys: BTreeMap<String, SelectionNode>,
    pub each_element: Option<Box<SelectionNode>>,
}

impl ResultLimits {
    /// Whether these limits withhold no field that `earlier` showed.
    pub fn shows_all_that(&self, earlier: &Self) -> bool {
        let selects_as_much = match (&self.fields, &earlier.fields) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(new), Some(old)) => old.paths.iter().all(|path| new.paths.contains(path)),
        };
        selects_as_much && self.hidden.iter().all(|name| earlier.hidden.contains(name))
    }

    /// Whether any field is hidden or left out.
    pub fn looks_at_fields(&self) -> bool {
        self.fields.is_some() || !self.hidden.is_empty()
    }

    /// How much of a body is worth reading.
    pub fn read_limit(&self) -> usize {
        self.max_bytes.filter(|_| self.fields.is_none()).unwrap_or(limits::RESPONSE_BYTES)
    }
}

impl Selection {
    /// Gives `None` for an empty list, which selects everything.
    pub fn parse(paths: &[String]) -> Result<Option<Self>, String> {
        if paths.is_empty() {
            return Ok(None);
        }
        let mut root = SelectionNode::default();
        for path in paths {
            root.add(path)?;
        }
        Ok(Some(Self { paths: paths.to_vec(), root }))
    }

    /// Parses an agent's `fields`. Its paths go into every list, so `[]` adds nothing and is dropped.
    pub fn through_lists(paths: &[String]) -> Result<Option<Self>, String> {
        let plain = paths.iter().map(|path| path.replace("[]", "").trim().trim_start_matches('.').to_owned());
        Self::parse(&plain.collect::<Vec<_>>())
    }
}

impl SelectionNode {
    fn add(&mut self, path: &str) -> Result<(), String> {
        let mut node = self;
        for (index, step) in path.trim().split('.').enumerate() {
            let key = step.trim_end_matches("[]");
            let lacks_a_key = key.is_empty() && (index > 0 || step.is_empty());
            if lacks_a_key || key.contains(['[', ']']) {
                return Err(format!("has `{}`, which is not a path such as a.b, items[].id or [].name", visible(path)));
            }
            if !key.is_empty() {
                node = node.keys.entry(key.to_owned()).or_default();
            }
            for _ in step.matches("[]") {
                node = node.each_element.get_or_insert_default();
            }
        }
        node.is_whole = true;
        Ok(())
    }
}
