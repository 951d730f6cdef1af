//! `run`: starting a wrapped server for a client, behind a broker and a vault of its own.

mod command;
mod guarded;
mod process;
mod start;

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use policy::Approval;
use protocol::text::visible;
use secrecy::ExposeSecret;
use vault::{Catalog, WrappedServer};
use zeroize::Zeroizing;

pub use guarded::vault;
pub use start::Planner;

use self::start::LocalStart;
use crate::context::Context;
use crate::wrap;
use sandbox::writable::Writable;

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
    let wrapped = wrap::resolve(&catalog, name)?;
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

    let command = command::of_local_server(&context.home, &wrapped, &start, &secrets)?;
    if let Some(directory) = command.as_ref().and_then(Command::get_current_dir) {
        eprintln!("{}", start.summary(name, directory));
    }
    let mut keys = start.passed_keys(wrapped.server);
    keys.extend(secrets.into_iter().map(|(_, value)| Zeroizing::new(value.expose_secret().to_owned())));
    keys.extend(wrapped.server.inline_keys().spellings().into_iter().map(Zeroizing::new));
    guarded::run(&context.home, &wrapped, command, keys)?.repeat()
}

/// The server runs outside the walls, so nothing that it depends on may be the confined command's to change.
fn check_out_of_reach(wrapped: &WrappedServer<'_>, start: &LocalStart, writable: &Writable) -> Result<()> {
    let (server, name) = (wrapped.server, &wrapped.server.name);
    let mut words = server.args.clone();
    words.extend(wrapped.program.iter().chain([&start.directory]).map(|path| path.to_string_lossy().into_owned()));
    words.extend(server.path.iter().flat_map(|search| search.split(':')).map(str::to_owned));
    words.extend(start.to_confirm.variables.keys().filter_map(|variable| start.variable(variable)));
    if let Some(place) = writable.first_among(&words) {
        bail!(
            "server `{name}` would run outside with its keys, and its command, `path`, directory or variables have \
             {}, which the confined command can change. Take that out, or install the server elsewhere",
            visible(&place.to_string_lossy())
        );
    }
    Ok(())
}
