//! Which presets and servers the owner has confirmed. Only the store's key can tell.
//!
//! The store is opened for one check and dropped, and only when something has changed. A locked keychain asks its
//! owner to unlock it, which must neither hold up a page nor happen at every refresh.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use admin::status::SealInputs;
use admin::{Admin, Catalog, Home, NoTerminal, ToolState};
use anyhow::Result;
use config::Change;
use policy::EntryId;

/// How long a page waits for the store.
const TIMEOUT: Duration = Duration::from_millis(80);
const NO_ANSWER: &str = "the store has not answered yet. If the keychain asks to be unlocked, unlock it";

/// Every field names a server as `server/NAME`.
#[derive(Default)]
pub struct Sealed {
    pub confirmed: HashSet<String>,
    /// How each edited preset differs from what the owner confirmed.
    pub changes: HashMap<String, Vec<Change>>,
    pub tools: HashMap<String, Vec<(String, ToolState)>>,
    pub unconfirmed_profiles: Vec<String>,
}

type Outcome = Result<Arc<Sealed>, String>;

#[derive(Default)]
pub struct SealCheck(Mutex<Option<Check>>);

struct Check {
    inputs: SealInputs,
    receiver: Receiver<Outcome>,
    outcome: Option<Outcome>,
}

impl SealCheck {
    pub fn current(&self, home: &Home, catalog: &Catalog, retry_a_failure: bool) -> Outcome {
        let resolved: Vec<_> =
            catalog.servers.iter().filter_map(|server| admin::resolve_server(catalog, &server.name).ok()).collect();
        let inputs = SealInputs::read(home, catalog, &resolved);
        let mut latest = self.0.lock().expect("a panic ends the process");
        latest.take_if(|check| match check.outcome_within(Duration::ZERO) {
            Some(outcome) => check.inputs != inputs || (outcome.is_err() && retry_a_failure),
            None => false,
        });
        let outcome = match &mut *latest {
            // A check of older inputs is under way, and a second check would make the keychain ask twice.
            Some(check) if check.inputs != inputs => None,
            Some(check) => check.outcome_within(TIMEOUT),
            None => latest.insert(Check::start(inputs, home.clone(), catalog.clone())).outcome_within(TIMEOUT),
        };
        outcome.unwrap_or_else(|| Err(NO_ANSWER.to_owned()))
    }
}

impl Check {
    fn start(inputs: SealInputs, home: Home, catalog: Catalog) -> Self {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let _ = sender.send(ask_the_store(&home, &catalog).map(Arc::new).map_err(|error| format!("{error:#}")));
        });
        Self { inputs, receiver, outcome: None }
    }

    fn outcome_within(&mut self, timeout: Duration) -> Option<Outcome> {
        if self.outcome.is_none() {
            self.outcome = self.receiver.recv_timeout(timeout).ok();
        }
        self.outcome.clone()
    }
}

fn ask_the_store(home: &Home, catalog: &Catalog) -> Result<Sealed> {
    let admin = Admin::open(home, &NoTerminal)?;
    let is_sealed = admin.seal_checker()?;
    let mut sealed = Sealed::default();
    for loaded in &catalog.rules {
        let name = loaded.name().to_owned();
        if !is_sealed(loaded) {
            let confirmed = catalog.published(&name).ok().filter(|published| is_sealed(published));
            sealed.changes.extend(confirmed.map(|confirmed| (name, loaded.shown_changes_since(&confirmed))));
        } else if loaded.is_preset() {
            sealed.confirmed.insert(name);
        }
    }
    for server in &catalog.servers {
        let name = EntryId::server(&server.name).to_string();
        if let Ok(wrapped) = admin::resolve_server(catalog, &server.name)
            && admin.is_server_sealed(&wrapped)?
        {
            sealed.confirmed.insert(name.clone());
        }
        sealed.tools.insert(name, admin.tool_states(&server.name)?);
    }
    let profiles = admin.unconfirmed_profiles(catalog)?;
    sealed.unconfirmed_profiles = profiles.iter().map(|profile| profile.name.clone()).collect();
    Ok(sealed)
}
