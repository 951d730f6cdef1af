//! What `--confine` adds to a run: the walls, the door, and the comparison at the end.

use std::os::unix::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use nix::unistd::Pid;
use plan::{Environment, Plan};
use protocol::text::visible;
use sandbox::command::{self, Sandbox};
use state::activity::Announced;
use state::home::Home;

use crate::door::{Doorway, Keeper, Launcher};
use crate::output::{warn, warn_of_each};
use crate::pair::ForConfined;

pub struct ConfinedRun {
    pub plan: Plan,
    launcher: Launcher,
    vault: SocketAddr,
    door: Option<Announced>,
}

impl ConfinedRun {
    /// `user` is the environment with its secrets still in it.
    pub fn prepare(home: &Home, plan: Plan, user: &Environment) -> Result<(Self, ForConfined)> {
        let listener = command::listen_out_of_reach(&state::crypto::nonce())?;
        listener.set_nonblocking(true)?;
        let writable = plan.grants.writable();
        let launcher =
            Launcher { home: home.clone(), environment: user.variables().clone(), writable: writable.clone() };
        Ok((Self { plan, launcher, vault: listener.local_addr()?, door: None }, ForConfined { listener, writable }))
    }

    /// The last step before the command starts.
    pub fn build_sandbox(&mut self, port: u16, only_presets: bool, has_door: bool, bundle: &Path) -> Result<Sandbox> {
        let (doorway, door) = Doorway::open(&self.launcher.home, port)?;
        let mut grants = self.plan.grants.clone();
        if only_presets {
            grants.network = sandbox::Network::OnlyPort(port);
        }
        grants.read.extend([bundle.to_owned(), door.path().to_owned()]);
        grants.list.extend(door.path().parent().map(Path::to_owned));
        let walls = Sandbox::build(&grants)?;
        command::adopt_orphans()?;
        if has_door {
            doorway.answer_with(Keeper {
                vault: self.vault.clone(),
                walls: walls.clone(),
                launcher: self.launcher.clone(),
            });
        }

        warn_of_each(&self.plan.warnings);
        self.plan.start_watching(&door.path().metadata()?);
        self.door = Some(door);
        Ok(walls)
    }

    /// `ours` are the run's own processes.
    pub fn end_leftovers(&self, ours: &[Pid]) {
        match self.door.as_ref().map(|_| command::end_leftovers(ours)) {
            None | Some(Ok(0)) => {}
            Some(Ok(count)) => eprintln!("Ended what the command left running (processes: {count})."),
            Some(Err(error)) => warn(format!("{error:#}. It may still change files")),
        }
    }

    /// Call it once nothing inside can write any more.
    pub fn report_changes(self) {
        if self.door.is_none() {
            return;
        }
        let changes = self.plan.changes();
        if !changes.is_empty() {
            warn("these changed during the run, and can run code outside it. Look at them before you go on:");
            for (path, change) in changes {
                eprintln!("  {change} {}", visible(&path.to_string_lossy()));
            }
        }
    }
}
