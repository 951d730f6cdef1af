//! All that `run` does before the supervisor takes over: finding the server, planning its start, and having the owner
//! confirm whatever is new.

use std::path::PathBuf;

use admin::{Admin, Catalog, Home, Terminal};
use anyhow::{Result, ensure};
use policy::Approval;
use sandbox::writable::Writable;
use supervisor::server::{LocalCommand, Planned};
use zeroize::Zeroizing;

use crate::command::{is_confined, local_command};
use crate::out_of_reach::check_out_of_reach;
use crate::start::Planner;

/// The caller of a listener that the server is started for. All is empty where a client has started `run` itself.
pub struct Caller {
    /// The directory that stands for the caller's. Nothing of the caller's own environment comes to this side.
    pub directory: Option<PathBuf>,
    /// The places that a confined command can change.
    pub writable: Vec<PathBuf>,
    /// A service's user.
    pub uid: Option<u32>,
}

pub fn prepare(home: &Home, terminal: &dyn Terminal, name: &str, caller: Caller) -> Result<Planned> {
    let paused_edits = home.pause_edits();
    let catalog = Catalog::read(home)?;
    let wrapped = admin::resolve_server(&catalog, name)?;
    ensure!(
        wrapped.guard.preset.rules.approval != Approval::Deny,
        "the approval of server `{name}` is deny. The user can change that with `mcp-warden server approval {name} prompt`"
    );
    let admin = Admin::open(home, terminal)?;
    let is_for_a_listener = caller.directory.is_some();
    let planner = Planner::new(home, &admin, &wrapped, caller.directory);
    let start = if is_for_a_listener { planner.as_a_client_would()? } else { planner.as_started()? };
    check_out_of_reach(&wrapped, &start, &Writable(caller.writable.clone()))?;
    let confirmed = admin.confirm_start(&catalog, &wrapped, &start.to_confirm, is_for_a_listener, paused_edits)?;

    let command = local_command(home, &wrapped, &start, caller.uid)?;
    let is_confined = wrapped.server.local().is_some_and(|local| is_confined(local, caller.uid));
    let local = command.map(|command| LocalCommand {
        program: wrapped.what_runs(),
        summary: start.summary(name, command.get_current_dir().unwrap_or(&start.directory), is_confined),
        is_confined,
        command,
    });
    let mut other_keys = start.passed_keys(wrapped.server);
    other_keys.extend(wrapped.server.inline_keys().spellings().into_iter().map(Zeroizing::new));
    Ok(Planned { start: wrapped.start(confirmed), local, other_keys, uid: caller.uid, writable: caller.writable })
}
