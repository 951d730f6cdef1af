//! `server remove`.

use admin::Terminal;
use admin::edit::ConfigEdit;
use anyhow::{Result, ensure};
use clients::removal::{Removal, entries_in_clients};
use policy::EntryId;
use protocol::text::visible;

use crate::context::Context;

/// Delete a wrapped server, its secrets and clients' entries for it, and end it. It first says what would be lost, and asks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden server remove wiki")]
pub struct Remove {
    /// The server
    name: String,
    /// Do not ask. Needed without a terminal
    #[arg(long, short)]
    yes: bool,
}

impl Remove {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let is_in_config = ConfigEdit::begin(&context.home)?.has(&EntryId::server(name));
        ensure!(is_in_config, "there is no server `{}`", visible(name));
        let admin = context.admin_with_store()?;
        let entries = entries_in_clients(&context.home, name);
        let removal = Removal::plan(&admin, name, &entries)?;
        context.terminal.confirm_losses(&removal.losses, self.yes)?;

        login::log_out(&context.home, &context.terminal, &admin, name)?;
        context.editor().remove_server(&admin, name, || removal.edit_clients(&context.terminal))?;
        eprintln!("Removed server `{name}` and its secrets.");
        Ok(())
    }
}
