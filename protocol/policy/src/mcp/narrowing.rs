//! Which changes to a guarded server's rules narrow them.

use super::rules::{McpRules, ToolPattern};
use crate::approval::Approval;
use crate::difference::{ChangedKey, Difference, Edit, Effect};
use crate::protocols::Allow;

pub(crate) fn judge(key: &ChangedKey<'_>) -> Option<Vec<Difference>> {
    Some(match (key.name.as_str(), &key.before.rules.allow, &key.after.rules.allow) {
        ("tool_approvals", Allow::Mcp(before), Allow::Mcp(after)) => judge_tool_approvals(key, before, after),
        // Without the key, every tool is allowed.
        ("allowed_tools", ..) if key.old.is_null() || key.new.is_null() => key.narrows_if(key.old.is_null()),
        ("allowed_tools", ..) => key.as_allow_list(),
        ("denied_tools", ..) => key.as_deny_list(),
        ("allow_sampling" | "allow_elicitation", ..) => key.as_permission(),
        _ => return None,
    })
}

/// A pattern's approval takes the place of the server's for its tools, and of several that match the strictest holds.
fn judge_tool_approvals(key: &ChangedKey<'_>, before: &McpRules, after: &McpRules) -> Vec<Difference> {
    let mut differences = Vec::new();
    for (pattern, new) in after.approvals.iter().filter(|entry| !before.approvals.contains(entry)) {
        differences.push(Difference {
            effect: Effect::narrows_if(key.is_as_strict(Some(*new), approval_in(before, pattern))),
            edit: Edit::ToolApprovalSet { pattern: pattern.source.clone(), approval: *new },
        });
    }
    for (pattern, old) in before.approvals.iter().filter(|(pattern, _)| approval_in(after, pattern).is_none()) {
        // The pattern's tools may now fall to another pattern's approval, or to the server's own.
        let mut fallbacks = after.approvals.iter().map(|(_, approval)| Some(*approval)).chain([None]);
        differences.push(Difference {
            effect: Effect::narrows_if(fallbacks.all(|new| key.is_as_strict(new, Some(*old)))),
            edit: Edit::ToolApprovalRemoved { pattern: pattern.source.clone(), approval: *old },
        });
    }
    differences
}

fn approval_in(rules: &McpRules, wanted: &ToolPattern) -> Option<Approval> {
    rules.approvals.iter().find(|(pattern, _)| pattern == wanted).map(|(_, approval)| *approval)
}
