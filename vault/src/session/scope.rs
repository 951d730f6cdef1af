//! What a session may use. Its supervisor has fixed that, and nothing that its client says can change it.

use std::sync::Arc;

use policy::EntryId;
use protocol::failure::Failure;
use protocol::operation::Operation;
use protocol::session::{Client, FrontEnd};

use crate::rules::catalog::Catalog;
use crate::rules::loaded_preset::LoadedPreset;

pub(crate) struct Scope {
    pub client: Client,
    /// What `--preset` has left, in the vault's own run and at the listener.
    pub names: state::scope::Scope,
}

impl Scope {
    /// The entry that the whole session is about, if there is one.
    pub fn only_entry(&self) -> Option<String> {
        match &self.client {
            Client::Broker(FrontEnd::Server(name)) => Some(EntryId::server(name).to_string()),
            _ => None,
        }
    }

    pub fn has(&self, loaded: &LoadedPreset) -> bool {
        let suits_the_client = match self.only_entry() {
            Some(entry) => loaded.name() == entry,
            None => self.client == Client::Supervisor || loaded.is_preset(),
        };
        suits_the_client && self.names.has(loaded.name())
    }

    pub fn entries<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Arc<LoadedPreset>> + Clone {
        catalog.rules.iter().filter(|loaded| self.has(loaded))
    }

    /// The failure says why the session has no such entry.
    pub fn find(&self, catalog: &Catalog, name: &str) -> Result<Arc<LoadedPreset>, Failure> {
        self.names.check(name).map_err(Failure::refused)?;
        let found = catalog.by_stored_name(name).filter(|loaded| self.has(loaded)).cloned();
        found.ok_or_else(|| Failure::refused(catalog.absence_of(name, |loaded| self.has(loaded))))
    }

    pub fn check_operation(&self, operation: &Operation) -> Result<(), Failure> {
        if self.client.may_ask_for(operation) {
            return Ok(());
        }
        Err(Failure::refused("each kind of session has its own calls, which no other session has"))
    }
}
