//! What `--confine` adds to a run: the sandbox, the door, and the comparison at the end.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::Pid;
use plan::{Environment, Plan};
use protocol::text::visible;
use sandbox::command::{self, Sandbox};
use state::activity::Announced;
use state::home::Home;

use super::options::Options;
use super::run_vault::RunVault;
use crate::listener::callers::{Backend, Handler};
use crate::listener::door::Door;
use crate::listener::server_launcher::{Callers, ServerLauncher};
use crate::output::{tell, warn};

pub struct ConfinedRun {
    pub plan: Plan,
    home: Home,
    /// The socket behind `--connect`.
    service: Option<PathBuf>,
    /// Until the door has it.
    handler: Option<Handler>,
    door: Option<Announced>,
}

impl ConfinedRun {
    /// `user` is the environment with its secrets still in it.
    pub fn new(home: &Home, plan: Plan, vault: &RunVault, options: &Options, user: &Environment) -> Self {
        let (backend, service) = match vault {
            RunVault::Own(vault) => {
                let callers = Callers::Confined(plan.grants.writable());
                let launcher = ServerLauncher { home: home.clone(), environment: user.variables().clone(), callers };
                (Backend::Vault(vault.clone(), launcher), None)
            }
            RunVault::Service { socket, .. } => (Backend::Service(socket.clone()), Some(socket.clone())),
        };
        // A wrapped server gets no session besides its proxy.
        let handler = options.server.is_none().then(|| Handler { backend, only: vault.scope(options), sandbox: None });
        Self { plan, home: home.clone(), service, handler, door: None }
    }

    /// The last step before the command starts.
    pub fn build_sandbox(&mut self, port: u16, options: &Options, bundle: &Path) -> Result<Sandbox> {
        let (door, announced) = Door::bind(&self.home, port, self.service.clone())?;
        let mut grants = self.plan.grants.clone();
        if options.only_presets {
            grants.network = sandbox::Network::OnlyPort(port);
        }
        grants.read.extend([bundle.to_owned(), announced.path().to_owned()]);
        grants.list.extend(announced.path().parent().map(Path::to_owned));
        let sandbox = Sandbox::build(&grants)?;
        command::adopt_orphans()?;
        if let Some(handler) = self.handler.take() {
            door.accept_with(Handler { sandbox: Some(sandbox.clone()), ..handler });
        }

        self.plan.warnings.iter().for_each(warn);
        self.plan.start_watching(&announced.path().metadata()?);
        self.door = Some(announced);
        Ok(sandbox)
    }

    /// `ours` are the run's own processes.
    pub fn kill_orphans(&self, ours: &[Pid]) {
        match self.door.as_ref().map(|_| command::kill_orphans(ours)) {
            None | Some(Ok(0)) => {}
            Some(Ok(count)) => tell(format!("Ended what the command left running (processes: {count}).")),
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
                tell(format!("  {change} {}", visible(&path.to_string_lossy())));
            }
        }
    }
}
