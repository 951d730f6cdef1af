//! `approval`, which sets a preset's policy, and `approve`, which answers calls on a terminal.

use std::collections::HashSet;
use std::time::Duration;

use admin::edit::EntryEdit;
use admin::{Admin, AtTerminal, Saving, Terminal};
use anyhow::{Result, bail, ensure};
use policy::EntryId;
use protocol::prompt::Choice;
use state::activity::{self, Found, WaitingPrompt, WholePrompt};

use super::values;
use crate::context::Context;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mcp-warden approval github prompt --window 300\n  mcp-warden approval telegram-test"
)]
pub struct Approval {
    /// The preset. With no policy, the word telegram-test checks Telegram from end to end
    preset: String,
    /// auto, prompt or deny
    #[arg(value_parser = values::approval)]
    policy: Option<policy::Approval>,
    /// Needed with auto, to say that you mean it
    #[arg(long)]
    confirm_auto: bool,
    /// Let one approval cover this many seconds of calls. 0 ends that
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(i64).range(0..))]
    window: Option<i64>,
    /// Set the policy of this named SSH command only
    #[arg(long, value_name = "NAME", conflicts_with = "window")]
    command: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden approve --follow")]
pub struct Approve {
    /// Keep waiting for more calls, until Ctrl-C
    #[arg(long, short)]
    follow: bool,
    /// Print all of a prompt that was too long to show, and answer nothing. That prompt gives the ID
    #[arg(long, value_name = "ID", conflicts_with = "follow")]
    show: Option<String>,
}

impl Approval {
    pub fn run(self, context: &Context) -> Result<()> {
        let (name, Some(policy)) = (&self.preset, self.policy) else {
            if self.preset != "telegram-test" {
                let kind = clap::error::ErrorKind::MissingRequiredArgument;
                clap::Error::raw(kind, "give a policy: auto, prompt or deny\n").exit();
            }
            eprintln!("Sending a test prompt. Press Approve in Telegram.");
            context.admin()?.test_telegram()?;
            eprintln!("Telegram works: the prompt arrived, and so did your answer.");
            return Ok(());
        };
        values::require_confirm_auto(policy, self.confirm_auto)?;
        if let Some(command) = &self.command {
            return set_for_command(context, name, command, policy);
        }
        let asks = policy == policy::Approval::Prompt;
        ensure!(asks || self.window.unwrap_or(0) == 0, "--window goes with the policy prompt only");
        let edit = |edit: &mut EntryEdit<'_>| {
            edit.set("approval", policy.to_string())?;
            match self.window.or((!asks).then_some(0)) {
                Some(0) => edit.unset("approval_window_seconds"),
                Some(seconds) => edit.set("approval_window_seconds", seconds),
                None => Ok(()),
            }
        };
        let done = format!("Preset `{name}` now has the policy {policy}.");
        if policy == policy::Approval::Deny {
            return context.editor().deny_preset(name, &done, &edit);
        }
        context.editor().change(&EntryId::preset(name), &done, Saving::AtOnce, &edit)
    }
}

fn set_for_command(context: &Context, name: &str, command: &str, policy: policy::Approval) -> Result<()> {
    let edit = |edit: &mut EntryEdit<'_>| edit.set_in_member("commands", command, "approval", policy.to_string());
    let done = format!("Command `{command}` of preset `{name}` now has the policy {policy}.");
    context.editor().change(&EntryId::preset(name), &done, Saving::AtOnce, &edit)
}

impl Approve {
    pub fn run(self, context: &Context) -> Result<()> {
        if let Some(digest) = &self.show {
            return show_whole(context, digest);
        }
        ensure!(context.terminal.is_present(), "`approve` needs a terminal");
        let admin = context.admin()?;
        let mut seen = HashSet::new();
        let mut owner = None;
        if self.follow {
            owner = Some(admin.prove_owner()?);
            eprintln!("Waiting for calls. Ctrl-C ends this.");
        }
        loop {
            match oldest_unseen(context, &seen)? {
                Some(call) => {
                    if self.follow || !seen.is_empty() {
                        context.terminal.forget_typed_ahead();
                    }
                    answer(context, &admin, &call, &mut owner)?;
                    seen.insert(call.name);
                }
                None if self.follow => std::thread::sleep(Duration::from_millis(200)),
                None => break,
            }
        }
        if seen.is_empty() {
            println!("(no waiting calls)");
        }
        Ok(())
    }
}

fn show_whole(context: &Context, digest: &str) -> Result<()> {
    let waiting = activity::alive::<WholePrompt>(&context.home)?;
    let Some(found) = waiting.iter().find(|found| found.activity.digest() == digest) else {
        bail!(
            "no waiting call has that ID. Its prompt has closed, or its text in `state/abridged/` was changed: then deny it"
        );
    };
    println!("{}", found.activity.text);
    Ok(())
}

fn oldest_unseen(context: &Context, seen: &HashSet<String>) -> Result<Option<Found<WaitingPrompt>>> {
    let waiting = activity::alive::<WaitingPrompt>(&context.home)?.into_iter();
    Ok(waiting.filter(|call| !seen.contains(&call.name)).min_by_key(|call| call.activity.since))
}

/// The owner proves who they are at their first yes.
fn answer(
    context: &Context,
    admin: &Admin<'_>,
    call: &Found<WaitingPrompt>,
    owner: &mut Option<AtTerminal>,
) -> Result<()> {
    let prompt = &call.activity.prompt;
    if !call.activity.on_terminal {
        eprintln!("Waiting for an answer on the desktop or in Telegram: {}", protocol::text::visible(prompt.title()));
        return Ok(());
    }
    let choice = context.terminal.choose(prompt)?;
    if choice != Choice::Deny && owner.is_none() {
        *owner = Some(admin.prove_owner()?);
    }
    if !activity::alive::<WaitingPrompt>(&context.home)?.iter().any(|still| still.name == call.name) {
        eprintln!("That call is no longer waiting, so nothing was sent.");
        return Ok(());
    }
    admin.answer(owner.as_ref(), call, choice)?;
    eprintln!("{}", if choice == Choice::Deny { "Denied." } else { "Approved." });
    Ok(())
}
