//! The ports to which a key may be sent. A server of the command's must never get one of them on this machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use plan::Environment;
use policy::RunDescription;
use protocol::operation::Operation;
use protocol::session::{Client, Open};
use state::home::Home;

use crate::connect::Listener;
use crate::exec::dialer::SOCKS_PORT;
use crate::exec::run_vault::RunVault;
use crate::own_session::{OwnSession, with_own_session};
use crate::vault_process::{ConfigVersion, VaultProcess};

pub struct NamedPorts {
    home: Home,
    vault: Vault,
    /// What only grows: the ports of the user's own proxies, which get their logins, and those that config.toml has had.
    known: BTreeSet<u16>,
    /// The last one whose ports are known.
    config_version: Option<ConfigVersion>,
}

enum Vault {
    Own(Arc<VaultProcess>),
    Service(Listener),
}

impl NamedPorts {
    pub fn new(home: &Home, vault: &RunVault, user: &Environment) -> Self {
        let (vault, config_version) = match vault {
            RunVault::Own(vault) => (Vault::Own(vault.clone()), vault.config_version),
            RunVault::Service { socket, .. } => (Vault::Service(Listener::Service(socket.clone())), None),
        };
        // Each program prefers its own variable and letter case, so all of them count.
        let is_for_a_proxy = |name: String| name.ends_with("_proxy") && !name.ends_with("no_proxy");
        let values = user.variables().iter().filter(|(name, _)| is_for_a_proxy(name.to_string_lossy().to_lowercase()));
        let proxies = values.filter_map(|(_, value)| value.to_str()?.parse::<http::Uri>().ok());
        let known = proxies.map(|url| url.port_u16().unwrap_or(SOCKS_PORT)).collect();
        Self { home: home.clone(), vault, known, config_version }
    }

    /// It asks anew each time, since the owner can confirm a preset during the run. It blocks.
    pub fn ask(&mut self) -> Result<BTreeSet<u16>> {
        self.follow_config()?;
        let description: RunDescription = match &self.vault {
            Vault::Own(vault) => {
                OwnSession::open(vault, &Open::for_client(Client::Supervisor))?.call("", describe())?
            }
            Vault::Service(service) => service.ask(describe(), None)?,
        };
        Ok(&self.known | &description.named_ports)
    }

    /// The run's vault does not know all that this user's next vault will: a preset that is not confirmed yet, whose
    /// calls the owner can approve one by one, or under `--connect` any preset of their own.
    fn follow_config(&mut self) -> Result<()> {
        let version = ConfigVersion::now(&self.home);
        if version.is_some() && version != self.config_version {
            let description: RunDescription =
                with_own_session(&self.home, |session| Ok(session.call("", describe())?))?;
            self.known.extend(description.named_ports);
            self.config_version = version;
        }
        Ok(())
    }
}

fn describe() -> Operation {
    Operation::DescribeRun { names: Vec::new() }
}
