//! The ports to which a key may be sent. A server of the command's must never get one of them on this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use plan::Environment;
use policy::RunDescription;
use protocol::operation::Operation;
use protocol::session::{Client, Open, Start};
use state::home::Home;

use crate::connect::Listener;
use crate::exec::run_vault::RunVault;
use crate::own_session::OwnSession;
use crate::vault_process::VaultProcess;

/// What a proxy's URL with no port may mean, above 1023.
const SOCKS_PORT: u16 = 1080;

pub struct NamedPorts {
    home: Home,
    /// Under `--connect` it is started once it is needed, since this user may have presets of their own too.
    own_vault: Option<Arc<VaultProcess>>,
    service: Option<PathBuf>,
    /// The user's own proxies get their logins.
    of_proxies: BTreeSet<u16>,
}

impl NamedPorts {
    pub fn new(home: &Home, vault: &RunVault, user: &Environment) -> Self {
        let (own_vault, service) = match vault {
            RunVault::Own(vault) => (Some(vault.clone()), None),
            RunVault::Service { socket, .. } => (None, Some(socket.clone())),
        };
        let proxies =
            ["http_proxy", "https_proxy", "all_proxy"].map(|name| user.in_either_case(name).parse::<http::Uri>());
        let of_proxies = proxies.iter().flatten().map(|url| url.port_u16().unwrap_or(SOCKS_PORT)).collect();
        Self { home: home.clone(), own_vault, service, of_proxies }
    }

    /// It asks anew each time, since the owner can confirm a preset during the run. It blocks.
    pub fn ask(&mut self) -> Result<BTreeSet<u16>> {
        let describe = || Operation::DescribeRun { names: Vec::new() };
        let mut ports = self.of_proxies.clone();
        if let Some(socket) = &self.service {
            ports.extend(Listener::Service(socket.clone()).ask::<RunDescription>(describe(), None)?.named_ports);
        }
        if self.own_vault.is_none() && self.home.config_file().exists() {
            let start = Start { serves_other_users: false, top_of_run: None, detaches_from_terminal: true };
            self.own_vault = Some(Arc::new(VaultProcess::spawn(&self.home, &start)?));
        }
        if let Some(vault) = &self.own_vault {
            let session = OwnSession::open(vault, &Open::for_client(Client::Supervisor))?;
            ports.extend(session.call::<RunDescription>("", describe())?.named_ports);
        }
        Ok(ports)
    }
}
