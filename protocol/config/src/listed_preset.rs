//! One preset in the result of `list_presets`, while its protocol fills it in.

use policy::{Approval, ExposedTool, Preset, Unlisted};
use serde_json::{Map, Value};

use crate::seal::Seal;

/// Longer lists are cut, so that one large preset leaves room for the others.
pub(crate) const LISTED_ITEMS: usize = 40;

pub(crate) struct ListedPreset<'a> {
    members: Map<String, Value>,
    preset: &'a Preset,
    seal: Seal,
    tools: &'a [ExposedTool],
}

impl<'a> ListedPreset<'a> {
    pub fn new(preset: &'a Preset, seal: Seal, tools: &'a [ExposedTool]) -> Self {
        Self { members: Map::new(), preset, seal, tools }
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.members.insert(key.to_owned(), value);
    }

    /// Cuts a long list, and says so in `notice`.
    pub fn set_list(&mut self, key: &str, mut items: Vec<Value>) {
        let left_out = items.len().saturating_sub(LISTED_ITEMS);
        items.truncate(LISTED_ITEMS);
        self.set(key, items.into());
        if left_out > 0 {
            let notice = format!("`{key}` has {left_out} more entries. A refused call names the nearest ones.");
            self.set("notice", notice.into());
        }
    }

    pub fn set_unlisted(&mut self, unlisted: Unlisted) {
        if unlisted == Unlisted::Prompt {
            self.set("unlisted", "prompt".into());
        }
    }

    /// The approval in force for a rule whose own approval is `own`. `auto` holds only while the seal does.
    pub fn approval_of(&self, own: Option<Approval>) -> Approval {
        let configured = self.preset.rules.approval_of(own);
        if self.seal == Seal::Holds { configured } else { configured.max(Approval::Prompt) }
    }

    /// The name of the tool that a named command or query is offered as.
    pub fn tool_of(&self, name: &str) -> Option<String> {
        let tool = self.tools.iter().find(|tool| tool.preset == self.preset.name() && tool.runs.name() == name)?;
        Some(tool.name.clone())
    }

    pub fn into_json(self) -> Value {
        self.members.into()
    }
}

pub(crate) fn strings<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<Value> {
    items.into_iter().map(|item| item.to_string().into()).collect()
}
