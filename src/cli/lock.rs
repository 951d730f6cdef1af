//! `lock` and `unlock`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use admin::service_sockets;
use anyhow::{Context as _, Result, ensure};
use protocol::operation::Operation;
use setup::service::USUAL_SOCKET;
use state::home::Home;
use state::lock::InForce;
use state::store::store_kind;
use supervisor::connect::Listener;

use crate::context::Context;
use crate::output::{warn, warn_of_each};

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
    pub fn run(self, config_dir: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
        let reason = self.reason.unwrap_or_default();
        let have_calls_ended = match self.connect {
            Some(service) => {
                let door = config_dir().ok().and_then(|directory| Listener::door(&directory));
                let listener = Listener::choose(Some(service), door).context("NOT locked")?;
                lock_through(&listener, &reason).map(|()| false)?
            }
            None => {
                let config_dir = config_dir().context("NOT locked")?;
                // This comes first, since a changed mode can make a process outside find a confined run's door.
                let home = Home::open_to_lock(&config_dir).context("NOT locked");
                match Listener::door(&config_dir) {
                    Some(door) => lock_through(&door, &reason).map(|()| false)?,
                    None => lock_here(&home?, &reason)?.have_calls_ended(),
                }
            }
        };
        let calls = if have_calls_ended { " Calls under way have been ended." } else { "" };
        eprintln!("Locked.{calls} Every server refuses new calls. `mcp-warden unlock` ends the lock.");
        Ok(())
    }
}

fn lock_through(listener: &Listener, reason: &str) -> Result<()> {
    listener.ask::<serde_json::Value>(Operation::Lock { reason: reason.to_owned() }, None).map(drop)
}

fn lock_here(home: &Home, reason: &str) -> Result<InForce> {
    let lock = admin::lock(home, reason, "mcp-warden lock");
    let sockets = service_sockets::sockets(home).inspect_err(|error| warn(format!("{error:#}"))).unwrap_or_default();
    // Each is tried, whatever became of the others.
    let missed = sockets.iter().filter(|socket| !lock_service(socket, reason)).count();
    let lock = lock?;
    warn_of_each(lock.warnings());
    ensure!(missed == 0, "your own vault is locked, and a service is NOT. Its owner can run `mcp-warden lock`");
    let is_usual_one_missed = Path::new(USUAL_SOCKET).exists() && !sockets.contains(&USUAL_SOCKET.into());
    let may_use_service = is_usual_one_missed || (sockets.is_empty() && matches!(store_kind(home), Ok(None)));
    if may_use_service {
        warn(format!(
            "this does not reach a service of another user. For that, run `mcp-warden lock --connect {USUAL_SOCKET}`"
        ));
    }
    Ok(lock)
}

/// False if the service may still take calls.
fn lock_service(socket: &Path, reason: &str) -> bool {
    let Err(error) = lock_through(&Listener::Service(socket.to_owned()), reason) else {
        eprintln!("Locked the service at {}. Only its owner can unlock that.", socket.display());
        return true;
    };
    warn(format!("the service at {} is not locked: {error:#}", socket.display()));
    let cause = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    matches!(cause, Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused))
}

pub fn unlock(context: &Context) -> Result<()> {
    let was_locked = admin::lock_on_record(&context.home)?.is_some();
    let is_needed = was_locked || store_kind(&context.home)?.is_some();
    if is_needed && context.admin_with_store()?.unlock()? {
        eprintln!("Unlocked. Restart the servers that saw the lock.");
    } else {
        eprintln!("mcp-warden is not locked.");
    }
    Ok(())
}
