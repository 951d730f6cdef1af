//! The broker's one start-up. It confines the process before it reads anything of an agent's, and then runs a front end.
//!
//! A broker holds nothing worth taking: no file, no network and no secret. Each protocol's front end is a crate below
//! this one, and `front_end.rs` is the table of them.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod command;
mod desk_relay;
mod front_end;
mod handover;
mod sandbox_relay;

use std::os::unix::net::UnixStream;

use anyhow::Result;
use client::Session;
use sandbox::{Grants, Role};

use crate::front_end::Prepared;
pub use crate::handover::{Connection, Handover, RelayedDesk};

/// Serves the agent that `supervisor` hands over, until either it or the vault ends. Returns the exit code.
pub fn serve(supervisor: &UnixStream) -> Result<i32> {
    let landlock = sandbox::confine(Role::Broker, &Grants::default())?;
    // A supervisor that hands nothing over has failed, and says why itself.
    let Some(Handover { vault, connection }) = Handover::receive(supervisor)? else { return Ok(1) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let (to_vault, from_vault) = channel::open(vault)?;
    let Some(front_end) = Prepared::new(connection)? else { return Ok(1) };
    let seccomp = sandbox::filter_syscalls(front_end.role());
    log::debug!("the broker is confined; Landlock: {landlock:?}");

    let code = runtime.block_on(async {
        let Some(session) = Session::greeted(to_vault, from_vault).await? else { return Ok(1) };
        seccomp.or_else(|missing| missing.unless_waived(session.allow_missing_seccomp))?;
        front_end.serve(session).await
    });
    // The process ends next, and shutting the runtime down would only make more system calls.
    drop(entered);
    std::mem::forget(runtime);
    code
}
