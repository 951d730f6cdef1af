//! What a client may send to a guarded server.

use std::time::Duration;

use protocol::mcp::{CALL_TOOL, McpCall, McpMessage};
use protocol::text::{clip, visible};
use serde::{Deserialize, Serialize};

use super::request::{McpKind, McpRequest};
use crate::allowed::Allowed;
use crate::approval::Approval;
use crate::pattern::Pattern;

/// These methods fetch something with the server's keys. They need no approval, and are logged.
const READS: [&str; 4] = ["resources/read", "resources/directory/read", "prompts/get", "skills/get"];
/// These methods only keep the session going, or follow up a call that has passed. Any other method could do anything.
const ROUTINE: [&str; 18] = [
    "completion/complete",
    "initialize",
    "logging/setLevel",
    "ping",
    "prompts/list",
    "resources/list",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "server/discover",
    "skills/list",
    "subscriptions/listen",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "tools/list",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct McpRules {
    /// `None` allows every tool.
    pub allowed: Option<Vec<ToolPattern>>,
    pub denied: Vec<ToolPattern>,
    pub approvals: Vec<(ToolPattern, Approval)>,
    pub allows_sampling: bool,
    pub allows_elicitation: bool,
    pub is_remote: bool,
    /// How long a request may go with no answer and no progress.
    pub silence_limit: Duration,
}

/// A tool's name, or a pattern that must match a whole name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolPattern {
    pub source: String,
    pattern: Pattern,
}

impl ToolPattern {
    /// People write `write_*` as often as `write_.*`. Read strictly, the first would guard no tool.
    pub fn new(source: String) -> Result<Self, String> {
        let mut expression = String::new();
        let mut is_escaped = false;
        // After `.`, a group, a class or an escape such as `\w`, a `*` is the regular expression's own.
        let mut follows_a_class = false;
        for character in source.trim().chars() {
            if character == '*' && !is_escaped && !follows_a_class {
                expression.push('.');
            }
            expression.push(character);
            follows_a_class = if is_escaped { character.is_alphabetic() } else { ".)]}".contains(character) };
            is_escaped = !is_escaped && character == '\\';
        }
        Ok(Self { pattern: Pattern::new(expression)?, source })
    }

    pub fn matches(&self, tool: &str) -> bool {
        self.source == tool || self.pattern.matches(tool)
    }

    /// Matches in any letter case, for a pattern that forbids or asks.
    pub fn could_match(&self, tool: &str) -> bool {
        self.source == tool || self.pattern.may_match_in_any_case(tool)
    }
}

impl McpRules {
    /// Whether a request of this method can pass to any server.
    pub fn knows_method(method: &str) -> bool {
        method == CALL_TOOL || READS.contains(&method) || ROUTINE.contains(&method)
    }

    /// `usual` is the server's own approval. Of several entries in `tool_approvals`, the strictest holds.
    pub fn approval_of(&self, tool: &str, usual: Approval) -> Result<Approval, String> {
        let shown = visible(&clip(tool, 100));
        if self.denied.iter().any(|pattern| pattern.could_match(tool)) {
            return Err(format!("the tool `{shown}` is in the server's `denied_tools`"));
        }
        if self.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|pattern| pattern.matches(tool))) {
            return Err(format!("the tool `{shown}` is not in the server's `allowed_tools`"));
        }
        let applies = |(pattern, approval): &&(ToolPattern, Approval)| {
            if *approval == Approval::Auto { pattern.matches(tool) } else { pattern.could_match(tool) }
        };
        let own = self.approvals.iter().filter(applies).map(|(_, approval)| *approval).max();
        Ok(if usual == Approval::Deny { usual } else { own.unwrap_or(usual) })
    }

    /// Whether the client may have the tool, as far as the rules say.
    pub fn offers(&self, tool: &str, usual: Approval) -> bool {
        self.approval_of(tool, usual).is_ok_and(|approval| approval != Approval::Deny)
    }

    pub(crate) fn check(&self, call: &McpCall, usual: Approval) -> Result<Allowed<McpRequest>, String> {
        let kind = kind_of(call)?;
        let request = McpRequest::build(call, kind)?;
        if kind != McpKind::Tool {
            return Ok(Allowed::by_rule(request, Some(Approval::Auto), "it calls no tool".to_owned()));
        }
        let approval = self.approval_of(&request.name, usual)?;
        Ok(Allowed::by_rule(request, Some(approval), "the tool is allowed".to_owned()))
    }
}

fn kind_of(call: &McpCall) -> Result<McpKind, String> {
    let method = call.method();
    match &call.message {
        McpMessage::Request { .. } if method == CALL_TOOL => Ok(McpKind::Tool),
        McpMessage::Request { .. } if READS.contains(&method) => Ok(McpKind::Read),
        McpMessage::Request { .. } if ROUTINE.contains(&method) => Ok(McpKind::Routine),
        McpMessage::Notification { .. } if method.starts_with("notifications/") => Ok(McpKind::Routine),
        McpMessage::Response { .. } => Ok(McpKind::Routine),
        McpMessage::Listen => Ok(McpKind::Listen),
        McpMessage::Close => Ok(McpKind::Close),
        _ => Err(format!(
            "mcp-warden does not know the method `{}`, and so passes it to no guarded server",
            visible(method)
        )),
    }
}
