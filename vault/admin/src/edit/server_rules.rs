//! The edits that `server allow`, `server deny` and `server approval` make.

use anyhow::{Context, Result, bail};
use policy::{Allow, Approval, EntryId, McpRules, ToolPattern};
use protocol::text::visible;
use vault::Catalog;

use super::entry::EntryEdit;

/// The server's rules, and the approval of the tools that have none of their own.
pub fn server_rules(catalog: &Catalog, name: &str) -> Result<(McpRules, Approval)> {
    let rules = &catalog.find_rules(&EntryId::server(name))?.preset.rules;
    let Allow::Mcp(allowed) = &rules.allow else { bail!("the rules of server `{name}` are not a server's") };
    Ok((allowed.clone(), rules.approval))
}

impl EntryEdit<'_> {
    /// Allows a tool or a pattern, and takes back a denial of exactly the same.
    /// Returns the tool's approval afterwards, which another pattern may make stricter than `approval`.
    pub fn allow_tool(&mut self, tool: &str, approval: Option<Approval>) -> Result<Approval> {
        let (rules, _) = self.server_rules()?;
        let is_the_tool = |pattern: &ToolPattern| pattern.source == tool;
        if let Some(index) = rules.denied.iter().position(is_the_tool) {
            self.remove_item("denied_tools", index)?;
        }
        if rules.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|pattern| pattern.matches(tool))) {
            self.add_item("allowed_tools", tool.into())?;
        }
        if let Some(approval) = approval {
            self.set_inside(&["tool_approvals"], tool, approval.to_string())?;
        } else if rules.approvals.iter().any(|(pattern, own)| is_the_tool(pattern) && *own == Approval::Deny) {
            self.unset_inside(&["tool_approvals"], tool)?;
        }

        let (rules, usual) = self.server_rules()?;
        rules.approval_of(tool, usual).ok().filter(|approval| *approval != Approval::Deny).with_context(|| {
            format!(
                "`{}` would still be denied, by a pattern or by the server's approval. Change that first",
                visible(tool)
            )
        })
    }

    pub fn deny_tool(&mut self, tool: &str) -> Result<()> {
        let (rules, _) = self.server_rules()?;
        if rules.denied.iter().any(|pattern| pattern.source == tool) {
            return Ok(());
        }
        self.add_item("denied_tools", tool.into())
    }

    pub fn set_server_approval(&mut self, approval: Approval) -> Result<()> {
        let (rules, _) = self.server_rules()?;
        self.set("approval", approval.to_string())?;
        // An entry with no `approval` allows these two by default, and an entry with one does not.
        if rules.allows_sampling {
            self.set("allow_sampling", true)?;
        }
        if rules.allows_elicitation {
            self.set("allow_elicitation", true)?;
        }
        Ok(())
    }

    /// The rules after the edits so far.
    fn server_rules(&self) -> Result<(McpRules, Approval)> {
        server_rules(&self.config.after()?, self.entry.name())
    }
}
