//! `run`: starting a wrapped server for a client, behind a broker and a vault of its own.

mod guarded;
mod process;

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use policy::Approval;
use sandbox::writable::Writable;
use secrecy::ExposeSecret;
use servers::{Planner, check_out_of_reach};
use vault::Catalog;
use zeroize::Zeroizing;

use crate::context::Context;

pub use guarded::vault;

// What `exec --confine` says when it starts a server for its command.
#[derive(clap::Args)]
pub struct ForConfined {
    /// The command's project
    #[arg(long, hide = true)]
    confined_in: Option<PathBuf>,
    /// A place that the command can change
    #[arg(long, hide = true)]
    writable: Vec<PathBuf>,
}

pub fn run(context: &Context, name: &str, confined: ForConfined) -> Result<Infallible> {
    let paused_edits = context.home.pause_edits();
    let catalog = Catalog::read(&context.home)?;
    let wrapped = admin::resolve_server(&catalog, name)?;
    ensure!(
        wrapped.guard.preset.rules.approval != Approval::Deny,
        "the approval of server `{name}` is deny. The user can change that with `mcp-warden server approval {name} prompt`"
    );
    let admin = context.admin()?;
    let is_for_confined = confined.confined_in.is_some();
    let planner = Planner::new(&context.home, &admin, &wrapped, confined.confined_in);
    let start = if is_for_confined { planner.as_a_client_would()? } else { planner.as_started()? };
    check_out_of_reach(&wrapped, &start, &Writable(confined.writable))?;
    let secrets = admin.start_server(&catalog, &wrapped, &start.to_confirm, paused_edits)?;
    drop(admin);

    let command = servers::local_command(&context.home, &wrapped, &start, &secrets)?;
    if let Some(directory) = command.as_ref().and_then(Command::get_current_dir) {
        eprintln!("{}", start.summary(name, directory));
    }
    let mut keys = start.passed_keys(wrapped.server);
    keys.extend(secrets.into_iter().map(|(_, value)| Zeroizing::new(value.expose_secret().to_owned())));
    keys.extend(wrapped.server.inline_keys().spellings().into_iter().map(Zeroizing::new));
    guarded::run(&context.home, &wrapped, command, keys)?.repeat()
}
