//! `run`: starting a wrapped server for a client, behind a broker and a vault of its own.

mod command;
mod guarded;

use std::convert::Infallible;

use anyhow::{Result, ensure};
use policy::Approval;
use vault::Catalog;

pub use guarded::vault;

use crate::context::Context;
use crate::wrap;

pub fn run(context: &Context, name: &str) -> Result<Infallible> {
    let catalog = Catalog::read(&context.home)?;
    let wrapped = wrap::resolve(&catalog, name)?;
    ensure!(
        wrapped.guard.preset.rules.approval != Approval::Deny,
        "the approval of server `{name}` is deny. The user can change that with `mcp-warden server approval {name} prompt`"
    );
    let variables = context.admin()?.start_server(&catalog, &wrapped)?;
    let command = command::of_local_server(&context.home, &wrapped, &variables)?;
    guarded::run(&context.home, &wrapped, command, variables)?.repeat()
}
