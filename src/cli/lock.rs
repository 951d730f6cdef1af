//! `lock` and `unlock`.

use anyhow::Result;

use super::service::USUAL_SOCKET;
use crate::context::Context;
use crate::output::warn;

/// Stop every call in every server, at once. It needs no approval
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden lock --reason \"odd calls in the audit log\"")]
pub struct Lock {
    /// Why, for agents and for the audit log
    #[arg(long)]
    reason: Option<String>,
    /// Ask the service on this socket instead
    #[arg(long, value_name = "PATH")]
    connect: Option<std::path::PathBuf>,
}

impl Lock {
    pub fn run(self, context: impl FnOnce() -> Result<Context>) -> Result<()> {
        match &self.connect {
            Some(service) => drop(crate::pair::remote::ask(
                service,
                protocol::operation::Operation::Lock { reason: self.reason.unwrap_or_default() },
            )?),
            None => {
                let home = context()?.home;
                vault::admin::lock(&home, self.reason.as_deref(), "mcp-warden lock")?
                    .warnings()
                    .into_iter()
                    .for_each(warn);
                let may_use_service =
                    matches!(vault::admin::store_kind(&home), Ok(None)) || std::path::Path::new(USUAL_SOCKET).exists();
                if may_use_service {
                    warn(format!(
                        "this does not reach a service of another user. For that, run `mcp-warden lock --connect {USUAL_SOCKET}`"
                    ));
                }
            }
        }
        eprintln!(
            "Locked. Calls under way have been ended, and every server refuses new ones. `mcp-warden unlock` ends it."
        );
        Ok(())
    }
}

pub fn unlock(context: &Context) -> Result<()> {
    let was_locked = vault::admin::lock_on_record(&context.home)?.is_some();
    let is_needed = was_locked || vault::admin::store_kind(&context.home)?.is_some();
    if is_needed && context.admin_with_store()?.unlock()? {
        eprintln!("Unlocked. Restart the servers that saw the lock.");
    } else {
        eprintln!("mcp-warden is not locked.");
    }
    Ok(())
}
