//! `lock` and `unlock`.

use std::path::PathBuf;

use anyhow::Result;

use crate::context::Context;
use crate::terminal::Tty;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden lock --reason \"odd calls in the audit log\"")]
pub struct Lock {
    /// Why, for agents and for the audit log
    #[arg(long)]
    reason: Option<String>,
    /// Ask the service on this socket instead
    #[arg(long, value_name = "PATH")]
    connect: Option<PathBuf>,
}

impl Lock {
    pub fn run(self, config_dir: Result<PathBuf>) -> Result<()> {
        let unlocking = match self.connect {
            Some(_) => "Only the service's owner can unlock it.",
            None => "`mcp-warden unlock` ends the lock.",
        };
        let locked = setup::lock::lock(config_dir, self.connect, &Tty::absent(), &self.reason.unwrap_or_default())?;
        let calls = if locked.have_calls_ended { " Calls under way have been ended." } else { "" };
        eprintln!("Locked.{calls} Every server refuses new calls. {unlocking}");
        Ok(())
    }
}

pub fn unlock(context: &Context) -> Result<()> {
    if setup::lock::unlock(&context.home, &context.terminal)? {
        eprintln!("Unlocked. Restart the servers that saw the lock.");
    } else {
        eprintln!("mcp-warden is not locked.");
    }
    Ok(())
}
