//! One difference between two versions of a preset, and the means by which a protocol judges a key that differs.

use serde_json::Value;

use crate::approval::Approval;
use crate::preset::Preset;

#[derive(Debug)]
pub struct Difference {
    pub effect: Effect,
    pub edit: Edit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Widens,
    /// Narrows access, or leaves it as it is.
    Narrows,
}

/// What differs. A `key` inside a table has a dot, as in `git.fetch`, and a key that is not set has the value null.
#[derive(Debug)]
pub enum Edit {
    Replaced {
        key: String,
        old: Value,
        new: Value,
    },
    /// The values are names of secrets, in whose place someone may have pasted the secret itself.
    SecretReplaced {
        key: String,
        old: Value,
        new: Value,
    },
    ItemAdded {
        key: String,
        item: Value,
    },
    ItemRemoved {
        key: String,
        item: Value,
    },
    /// `tool_approvals` has a new pattern, or another approval for a pattern.
    ToolApprovalSet {
        pattern: String,
        approval: Approval,
    },
    ToolApprovalRemoved {
        pattern: String,
        approval: Approval,
    },
    /// A guarded repository can now be reached by another of its addresses.
    OtherAddressesOpened,
}

impl Effect {
    pub(crate) fn narrows_if(is_certain: bool) -> Self {
        if is_certain { Self::Narrows } else { Self::Widens }
    }
}

/// A key whose value differs between the canonical forms of `before` and `after`.
pub(crate) struct ChangedKey<'a> {
    pub name: String,
    pub old: &'a Value,
    pub new: &'a Value,
    pub before: &'a Preset,
    pub after: &'a Preset,
}

impl ChangedKey<'_> {
    /// The key `member` of the table that this key holds. Its value may be unchanged.
    pub fn member(&self, member: &str) -> Self {
        Self { name: format!("{}.{member}", self.name), old: &self.old[member], new: &self.new[member], ..*self }
    }

    /// Judges the new value as a whole.
    pub fn narrows_if(&self, is_certain: bool) -> Vec<Difference> {
        let edit = Edit::Replaced { key: self.name.clone(), old: self.old.clone(), new: self.new.clone() };
        vec![Difference { effect: Effect::narrows_if(is_certain), edit }]
    }

    pub fn widens(&self) -> Vec<Difference> {
        self.narrows_if(false)
    }

    /// For a key that names a secret. Another secret is other access.
    pub fn as_secret(&self) -> Vec<Difference> {
        let edit = Edit::SecretReplaced { key: self.name.clone(), old: self.old.clone(), new: self.new.clone() };
        vec![Difference { effect: Effect::Widens, edit }]
    }

    /// For a key that allows something when it is `true`, and is `false` by default.
    pub fn as_permission(&self) -> Vec<Difference> {
        self.narrows_if(self.new.as_bool() != Some(true))
    }

    /// For a list that allows more with each item.
    pub fn as_allow_list(&self) -> Vec<Difference> {
        self.compare_items(Effect::Widens, Effect::Narrows)
    }

    /// For a list that allows less with each item.
    pub fn as_deny_list(&self) -> Vec<Difference> {
        self.compare_items(Effect::Narrows, Effect::Widens)
    }

    fn compare_items(&self, of_adding: Effect, of_removing: Effect) -> Vec<Difference> {
        let (old, new) = (self.old_items(), self.new_items());
        let added = new.iter().filter(|item| !old.contains(item)).map(|item| self.added(item.clone(), of_adding));
        let removed = old.iter().filter(|item| !new.contains(item)).map(|item| self.removed(item.clone(), of_removing));
        added.chain(removed).collect()
    }

    pub fn added(&self, item: impl Into<Value>, effect: Effect) -> Difference {
        Difference { effect, edit: Edit::ItemAdded { key: self.name.clone(), item: item.into() } }
    }

    pub fn removed(&self, item: impl Into<Value>, effect: Effect) -> Difference {
        Difference { effect, edit: Edit::ItemRemoved { key: self.name.clone(), item: item.into() } }
    }

    pub fn old_items(&self) -> &[Value] {
        self.old.as_array().map_or(&[], Vec::as_slice)
    }

    pub fn new_items(&self) -> &[Value] {
        self.new.as_array().map_or(&[], Vec::as_slice)
    }

    /// Compares two rules' own approvals. `None` stands for the preset's approval. A preset that is `deny` counts as
    /// `prompt` here, or anything could be added to it for the day when it is switched on.
    pub fn is_as_strict(&self, new: Option<Approval>, old: Option<Approval>) -> bool {
        // A new `auto` changes nothing under an `auto` preset, but it would outlast the owner's switch to `prompt`.
        if new == Some(Approval::Auto) && old != new {
            return false;
        }
        let usual = self.after.rules.approval.min(Approval::Prompt);
        new.unwrap_or(usual) >= old.unwrap_or(usual)
    }
}
