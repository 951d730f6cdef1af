//! `server allow`, `server deny` and `server approval`.

use admin::edit::{ConfigEdit, set_keeping_comment, table_at};
use admin::{Edited, Proposal};
use anyhow::{Context as _, Result, bail, ensure};
use policy::{Allow, Approval, McpRules, ToolPattern, guard_name};
use protocol::text::{some_of, visible};
use state::lock::Narrowing;
use vault::Catalog;

use crate::context::Context;
use crate::output::{warn, warn_of_each};

const MOST_NAMED: usize = 30;

/// With the server's own approval.
pub(super) fn rules_of(catalog: &Catalog, name: &str) -> Result<(McpRules, Approval)> {
    let rules = &servers::find(catalog, name)?.guard.rules;
    let Allow::Mcp(allowed) = &rules.allow else { bail!("the rules of server `{name}` are not a server's") };
    Ok((allowed.clone(), rules.approval))
}

pub fn allow(context: &Context, name: &str, tools: &[String], approval: Option<Approval>) -> Result<()> {
    ensure!(approval != Some(Approval::Deny), "to take a tool away, use `mcp-warden server deny`");
    let mut edit = ConfigEdit::begin(&context.home)?;
    for tool in tools {
        let (rules, _) = rules_of(&edit.after()?, name)?;
        say_what_it_matches(context, name, tool, ToolPattern::matches)?;
        remove_entry(&mut edit, name, "denied_tools", &rules.denied, tool)?;
        if rules.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|pattern| pattern.matches(tool))) {
            edit.add_item("server", name, "allowed_tools", tool.into())?;
        }
        if let Some(approval) = approval {
            edit.change("server", name, |server| {
                table_at(server, &["tool_approvals"])
                    .map(|table| set_keeping_comment(table, tool, approval.to_string().into()))
            })?;
        } else if rules.approvals.iter().any(|(pattern, own)| pattern.source == *tool && *own == Approval::Deny) {
            edit.unset_path("server", name, &["tool_approvals", tool])?;
        }
        let (rules, usual) = rules_of(&edit.after()?, name)?;
        let in_force = rules.approval_of(tool, usual).ok().filter(|approval| *approval != Approval::Deny);
        let in_force = in_force.with_context(|| {
            format!(
                "`{}` would still be denied, by a pattern or by the server's approval. Change that first",
                visible(tool)
            )
        })?;
        if approval.is_some_and(|wanted| wanted != in_force) {
            warn(format!("`{tool}` will ask all the same, by a stricter entry in `tool_approvals`"));
        }
    }
    bring_into_force(context, name, edit, Aim::AllowMore)
}

pub fn deny(context: &Context, name: &str, tools: &[String]) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    for tool in tools {
        let (rules, _) = rules_of(&edit.after()?, name)?;
        say_what_it_matches(context, name, tool, ToolPattern::could_match)?;
        if !rules.denied.iter().any(|pattern| pattern.source == *tool) {
            edit.add_item("server", name, "denied_tools", tool.into())?;
        }
    }
    bring_into_force(context, name, edit, Aim::AllowLess)
}

pub fn set_approval(context: &Context, name: &str, approval: Approval) -> Result<()> {
    let mut edit = ConfigEdit::begin(&context.home)?;
    let (rules, _) = rules_of(&edit.before, name)?;
    edit.set("server", name, "approval", approval.to_string())?;
    // With no `approval` these two were allowed unless the entry said otherwise.
    for (key, is_allowed) in
        [("allow_sampling", rules.allows_sampling), ("allow_elicitation", rules.allows_elicitation)]
    {
        if is_allowed {
            edit.set("server", name, key, true)?;
        }
    }
    bring_into_force(context, name, edit, if approval == Approval::Deny { Aim::AllowLess } else { Aim::AllowMore })?;
    let unasked: Vec<_> = rules.approvals.iter().filter(|(_, own)| *own == Approval::Auto).collect();
    if approval == Approval::Prompt && !unasked.is_empty() {
        let unasked = some_of(unasked.iter().map(|(pattern, _)| pattern.source.as_str()), MOST_NAMED);
        warn(format!("these still run unasked, by `tool_approvals`: {}", visible(&unasked)));
    }
    Ok(())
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

fn remove_entry(edit: &mut ConfigEdit, name: &str, key: &str, entries: &[ToolPattern], tool: &str) -> Result<()> {
    match entries.iter().position(|pattern| pattern.source == tool) {
        Some(index) => edit.remove_item("server", name, key, index),
        None => Ok(()),
    }
}

/// It decides where the file already has the edit, unconfirmed, as after a command that was cut short.
#[derive(PartialEq)]
enum Aim {
    AllowMore,
    AllowLess,
}

fn bring_into_force(context: &Context, name: &str, mut edit: ConfigEdit, aim: Aim) -> Result<()> {
    let (before, after) = (edit.before.clone(), edit.after()?);
    let (old, new) = (servers::guard_of(&before, name)?, servers::guard_of(&after, name)?);
    // The rules of a server that was confirmed with none get their seal first, so that there is one to pass on.
    if let (Ok(admin), Ok(wrapped)) = (context.admin(), servers::resolve(&before, name)) {
        let _ = admin.take_up_narrowing(&before, &wrapped);
    }
    let admin = context.admin().ok();
    let confirmed = admin.as_ref().and_then(|admin| admin.confirmed_version(&before, new.name()).ok()?);
    let narrowed = confirmed.as_ref().filter(|confirmed| new.only_narrows(confirmed));
    let awaits_a_yes = aim == Aim::AllowMore && new.is_same_as(old) && confirmed.is_some() && narrowed.is_none();
    // This needs neither the owner nor an open store.
    if new.only_narrows(old) && !awaits_a_yes {
        let _config = edit.save_and_hold()?;
        let old = narrowed.unwrap_or(old);
        let edited = Edited { before: old, after: new, catalog: &after };
        warn_of_each(
            admin::narrow(&context.home, admin.as_ref(), &guard_name(name), Narrowing::Tighten, Some(edited))?
                .warnings(),
        );
        if !admin.is_some_and(|admin| admin.seal_checker().is_ok_and(|is_sealed| is_sealed(new))) {
            warn(format!(
                "`{name}` is not confirmed as it stands, and refuses every call until `mcp-warden server confirm {name}`"
            ));
        }
    } else {
        let mut admin = context.admin()?;
        edit.let_others_edit();
        let agreed = admin.ask_to_confirm(Proposal { catalog: &before, presets: vec![new.clone()], settings: None })?;
        let _config = edit.save_and_hold()?;
        admin.bring_into_force(agreed)?;
    }
    eprintln!("Changed server `{name}`. Running servers follow from their next call.");
    Ok(())
}
