//! What an upstream says about itself. The first description is pinned, and a later one counts only if it is the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::limits::{self, at_most};

/// A description, as the broker read it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Observed {
    /// All of a wrapped server's tools.
    Tools(Vec<ToolDefinition>),
    /// The `instructions` in a wrapped server's greeting. Empty if it has none.
    Instructions(String),
}

/// A tool as the server describes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolDefinition {
    pub name: String,
    /// What a pin covers, as JSON with sorted keys. The vault only compares it.
    pub pinned_text: String,
    /// The tool's `readOnlyHint`. It only labels audit rows.
    pub only_reads: bool,
}

/// An entry's pins, for a driver to compare with.
pub trait Pinned: Sync {
    fn tool(&self, name: &str) -> Option<&str>;

    fn instructions(&self) -> Option<&str>;
}

impl Observed {
    /// For the audit row of a description that is refused.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Tools(_) => "tools/list",
            Self::Instructions(_) => "instructions",
        }
    }

    pub(crate) fn check_size(&self) -> Result<(), String> {
        match self {
            Self::Instructions(text) => at_most("the instructions", text.len(), limits::BODY_BYTES, "bytes"),
            Self::Tools(tools) => {
                at_most("the list of tools", tools.len(), limits::SERVER_TOOLS, "entries")?;
                let bytes = tools.iter().map(|tool| tool.name.len() + tool.pinned_text.len()).sum();
                at_most("the list of tools", bytes, limits::SERVER_TOOLS_BYTES, "bytes")
            }
        }
    }
}

/// The pinned text of each tool. Two tools of one name are pinned as one, so that neither can change unseen.
pub fn texts_by_name(tools: &[ToolDefinition]) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::<String, String>::new();
    for ToolDefinition { name, pinned_text, .. } in tools {
        match texts.get_mut(name) {
            Some(earlier) => *earlier += &format!("\n{pinned_text}"),
            None => drop(texts.insert(name.clone(), pinned_text.clone())),
        }
    }
    texts
}
