//! Which of a wrapped server's tools and instructions the agent may have: only those that are as they were pinned.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use policy::{Allow, Checked, EntryId, McpKind, Request, Rules};
use protocol::failure::Failure;
use protocol::pins::{Observed, Pinned, ToolDefinition, texts_by_name};
use protocol::text::{clip, visible};
use redact::Redacted;

use crate::cache::locked;

/// The server's tools, as it last listed them in this session.
#[derive(Default)]
pub(crate) struct ListedTools {
    /// What a pin covers of each tool, by the tool's name.
    texts: Mutex<BTreeMap<String, String>>,
    /// The tools that the server marks as read-only.
    read_only: Mutex<HashSet<String>>,
}

impl ListedTools {
    pub fn take_observed(&self, rules: &Rules, observed: Observed, pins: Option<&dyn Pinned>) -> Redacted {
        match observed {
            Observed::Tools(listed) => self.take_list(rules, &listed, pins),
            Observed::Instructions(text) => {
                let is_pinned = pins.and_then(Pinned::instructions) == Some(&text);
                Redacted::object([("withheld", Some(Redacted::number(i64::from(!is_pinned))))])
            }
        }
    }

    /// Gives the names of the tools that the agent may have, and the number of those that only their pins withhold.
    fn take_list(&self, rules: &Rules, listed: &[ToolDefinition], pins: Option<&dyn Pinned>) -> Redacted {
        let texts = texts_by_name(listed);
        let is_allowed = |tool: &str| matches!(&rules.allow, Allow::Mcp(mcp) if mcp.offers(tool, rules.approval));
        let (mut offered, mut withheld) = (Vec::new(), 0);
        for (tool, text) in texts.iter().filter(|(tool, _)| is_allowed(tool)) {
            if pins.and_then(|pins| pins.tool(tool)) == Some(text) {
                offered.push(Redacted::clean_text(tool));
            } else {
                withheld += 1;
            }
        }
        *locked(&self.texts) = texts;
        *locked(&self.read_only) = listed.iter().filter(|tool| tool.only_reads).map(|tool| tool.name.clone()).collect();
        Redacted::object([("offered", Some(Redacted::array(offered))), ("withheld", Some(Redacted::number(withheld)))])
    }

    /// A tool can be called only while the server describes it as it was pinned.
    pub fn check_pinned(&self, entry: &str, checked: &Checked, pins: Option<&dyn Pinned>) -> Result<(), Failure> {
        let tool = match checked.request() {
            Request::Mcp(request) if request.kind == McpKind::Tool => &request.name,
            _ => return Ok(()),
        };
        let entry = EntryId::from_rules_name(entry);
        let (server, shown) = (entry.name(), visible(&clip(tool, 100)));
        let texts = locked(&self.texts);
        let Some(text) = texts.get(tool) else {
            return Err(Failure::refused(format!("server `{server}` has no tool `{shown}`")));
        };
        if pins.and_then(|pins| pins.tool(tool)) == Some(text) {
            return Ok(());
        }
        let reason = format!("the tool `{shown}` is withheld: it is new or has changed since the user confirmed it");
        Err(Failure { fix: Some(format!("mcp-warden server confirm {server}")), ..Failure::refused(reason) })
    }

    pub fn only_reads(&self, checked: &Checked) -> bool {
        matches!(checked.request(), Request::Mcp(request) if locked(&self.read_only).contains(&request.name))
    }
}
