//! `server allow`, `server deny` and `server approval`.

use admin::edit::{EntryEdit, server_rules};
use admin::{Catalog, Saving};
use anyhow::{Result, ensure};
use policy::{Approval, EntryId, ToolPattern};
use protocol::text::{some_of, visible};

use crate::context::Context;
use crate::output::warn;

const MOST_NAMED: usize = 30;

pub fn allow(context: &Context, name: &str, tools: &[String], approval: Option<Approval>) -> Result<()> {
    ensure!(approval != Some(Approval::Deny), "to take a tool away, use `mcp-warden server deny`");
    change(context, name, Saving::AfterYes, |edit| {
        for tool in tools {
            say_what_it_matches(context, name, tool, ToolPattern::matches)?;
            let in_force = edit.allow_tool(tool, approval)?;
            if approval.is_some_and(|wanted| wanted != in_force) {
                warn(format!("`{tool}` will ask all the same, by a stricter entry in `tool_approvals`"));
            }
        }
        Ok(())
    })
}

pub fn deny(context: &Context, name: &str, tools: &[String]) -> Result<()> {
    change(context, name, Saving::AsNarrowing, |edit| {
        for tool in tools {
            say_what_it_matches(context, name, tool, ToolPattern::could_match)?;
            edit.deny_tool(tool)?;
        }
        Ok(())
    })
}

pub fn set_approval(context: &Context, name: &str, approval: Approval) -> Result<()> {
    let saving = if approval == Approval::Deny { Saving::AsNarrowing } else { Saving::AfterYes };
    change(context, name, saving, |edit| edit.set_server_approval(approval))?;
    let (rules, _) = server_rules(&Catalog::read(&context.home)?, name)?;
    let unasked: Vec<_> = rules.approvals.iter().filter(|(_, own)| *own == Approval::Auto).collect();
    if approval == Approval::Prompt && !unasked.is_empty() {
        let unasked = some_of(unasked.iter().map(|(pattern, _)| pattern.source.as_str()), MOST_NAMED);
        warn(format!("these still run unasked, by `tool_approvals`: {}", visible(&unasked)));
    }
    Ok(())
}

fn change(
    context: &Context,
    name: &str,
    saving: Saving,
    edit: impl Fn(&mut EntryEdit<'_>) -> Result<()>,
) -> Result<()> {
    context.editor().change(&EntryId::server(name), &format!("Changed server `{name}`."), saving, &edit)
}

/// A slip in a pattern would otherwise allow too much, or deny nothing, unseen.
fn say_what_it_matches(context: &Context, name: &str, tool: &str, test: fn(&ToolPattern, &str) -> bool) -> Result<()> {
    ensure!(!tool.trim().is_empty(), "a tool's name cannot be empty");
    let pattern = ToolPattern::new(tool.to_owned()).map_err(anyhow::Error::msg)?;
    let listed = state::pins::last_seen(&context.home, name).unwrap_or_default();
    let matched: Vec<&str> = listed.keys().map(String::as_str).filter(|listed| test(&pattern, listed)).collect();
    if matched.is_empty() && !listed.is_empty() {
        warn(format!("`{}` matches none of the tools in `mcp-warden server tools {name}`", visible(tool)));
    } else if !matched.is_empty() && matched != [tool] {
        eprintln!("`{}` matches: {}", visible(tool), visible(&some_of(matched, MOST_NAMED)));
    }
    Ok(())
}
