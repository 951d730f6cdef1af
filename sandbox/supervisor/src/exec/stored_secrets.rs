//! Asking the run's vault where stored secrets are in the text of files.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use plan::keys::StoredSecrets;
use protocol::exec::LocatedSecrets;
use protocol::operation::Operation;
use protocol::session::{Client, Open};

use crate::own_session::OwnSession;
use crate::vault_process::VaultProcess;

pub struct VaultSecrets {
    vault: Arc<VaultProcess>,
    /// The vault keeps the secrets that it has read for as long as this is open.
    session: Mutex<Option<OwnSession>>,
}

impl VaultSecrets {
    pub fn new(vault: Arc<VaultProcess>, session: OwnSession) -> Self {
        Self { vault, session: Mutex::new(Some(session)) }
    }
}

impl StoredSecrets for VaultSecrets {
    fn locate(&self, texts: Vec<String>) -> Result<LocatedSecrets> {
        let mut kept = self.session.lock().expect("a panic ends the process");
        let session = match &mut *kept {
            Some(session) => session,
            None => kept.insert(OwnSession::open(&self.vault, &Open::for_client(Client::Supervisor))?),
        };
        session.call("", Operation::LocateSecrets(texts)).context("files cannot be compared with the stored secrets")
    }

    fn rest(&self) {
        self.session.lock().expect("a panic ends the process").take();
    }
}
