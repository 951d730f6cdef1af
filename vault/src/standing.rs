//! The running vault, and what it holds between calls. Any control record in the log drops all that it holds.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::audit::{Log, Mark, Position};
use crate::catalog::{Catalog, Entry};
use crate::home::Home;
use crate::kept::{Deadline, KEPT_UNUSED, Kept};
use crate::locked;
use crate::owner::{self, Desk};
use crate::redact::Secret;
use crate::seal::Seals;
use crate::store::{Keys, Store};
use crate::upstream::{Connections, TokenSlot};

/// Long enough to answer the keychain's own unlock prompt, and short of a client's time limit.
const STORE_TIME_LIMIT: Duration = Duration::from_secs(25);

pub(crate) struct Vault {
    pub home: Home,
    pub catalog: Catalog,
    pub log: Log,
    pub desk: Arc<Desk>,
    /// Held for reading while a refresh token is being replaced.
    pub rotations: Arc<tokio::sync::RwLock<()>>,
    config_read_at: Position,
    /// Presets that were taken away from this server. It remembers them even if the log is replaced.
    withdrawn: Mutex<HashSet<String>>,
    /// Secrets that the owner revealed to an agent of this server.
    pub revealed: Mutex<HashSet<String>>,
    standing: tokio::sync::Mutex<Option<(Deadline, Arc<Standing>)>>,
    /// Access tokens outlive an unused `Standing`, but not its mark.
    tokens: Mutex<HashMap<String, (Mark, TokenSlot)>>,
    warned: Once,
}

/// The store and the seals as they stood at one mark of the log.
pub(crate) struct Standing {
    pub mark: Mark,
    pub keys: Keys,
    pub secrets: Kept<(Deadline, Arc<Secret>)>,
    pub connections: Connections,
    seals: Seals,
    withdrawn: HashSet<String>,
    revoked_at: HashMap<String, jiff::Timestamp>,
    confirmed_secrets: HashSet<String>,
}

impl Vault {
    pub fn new(home: Home, catalog: Catalog, log: Log, config_read_at: Position, desk: Arc<Desk>) -> Self {
        Self {
            home,
            catalog,
            log,
            desk,
            rotations: Arc::default(),
            config_read_at,
            withdrawn: Mutex::default(),
            revealed: Mutex::default(),
            standing: tokio::sync::Mutex::default(),
            tokens: Mutex::default(),
            warned: Once::new(),
        }
    }

    pub async fn standing(&self) -> Result<Arc<Standing>> {
        let current = async {
            let mut slot = self.standing.lock().await;
            let mark = self.log.mark()?;
            let standing = match slot.take() {
                Some((_, kept)) if kept.mark == mark => kept,
                _ => Arc::new(self.load(mark).await?),
            };
            *slot = Some((Deadline::after(KEPT_UNUSED), standing.clone()));
            Ok(standing)
        };
        tokio::time::timeout(STORE_TIME_LIMIT, current).await.unwrap_or_else(|_| Err(no_answer()))
    }

    async fn load(&self, mark: Mark) -> Result<Standing> {
        let with_bot = |store: &Store| store.keys().map(|keys| (owner::bot(store, keys.settings()), keys));
        let (bot, keys) = self.with_store(with_bot).await?;
        self.desk.use_bot(bot);
        self.warned.call_once(|| {
            owner::warnings(&keys, &self.catalog.settings).iter().for_each(|warning| log::warn!("{warning}"))
        });
        let narrowings = self.log.narrowings(&keys, &self.config_read_at)?;
        let seals = Seals::in_force(&self.home, &narrowings)?;
        let mut withdrawn = locked(&self.withdrawn);
        withdrawn.extend(narrowings.withdrawn);
        Ok(Standing {
            confirmed_secrets: confirmed_secrets(&self.catalog, &seals, &keys),
            revoked_at: narrowings.revoked_at,
            mark,
            keys,
            seals,
            withdrawn: withdrawn.clone(),
            secrets: Kept::default(),
            connections: Connections::default(),
        })
    }

    pub fn token_slot(&self, standing: &Standing, preset: &str) -> TokenSlot {
        let mut tokens = locked(&self.tokens);
        tokens.retain(|_, (mark, _)| *mark == standing.mark);
        tokens.entry(preset.to_owned()).or_insert_with(|| (standing.mark, TokenSlot::default())).1.clone()
    }

    /// Opens the store afresh each time, so a keychain that restarts or unlocks is found again.
    pub async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let home = self.home.clone();
        let task = tokio::task::spawn_blocking(move || work(&Store::open(&home)?));
        tokio::time::timeout(STORE_TIME_LIMIT, task).await.map_err(|_| no_answer())??
    }

    /// Those of `names` that are not in the store, each with the cure. Reads no secret.
    pub async fn missing_secrets(&self, standing: &Standing, names: Vec<&str>) -> Result<Vec<(String, String)>> {
        let unsure: Vec<&str> = names.into_iter().filter(|name| !standing.keys.knows(name)).collect();
        let stored =
            if unsure.is_empty() { Vec::new() } else { self.with_store(|store| store.backend.names()).await? };
        let missing = unsure.into_iter().filter(|name| !stored.iter().any(|stored| stored == name));
        Ok(missing.map(|name| (name.to_owned(), protocol::config::missing_secret(name))).collect())
    }

    /// Runs for the vault's life. It drops what is unused or outdated, and hands the desk the bot once it can.
    pub async fn keep_house(&self) {
        let mut seen = None;
        loop {
            let mark = self.log.mark().ok();
            if std::mem::replace(&mut seen, mark) != mark {
                let _ = self.standing().await;
            }
            let is_live = |slot: &TokenSlot| {
                slot.try_lock().map_or(true, |token| token.as_ref().is_none_or(|token| !token.expires.has_passed()))
            };
            locked(&self.tokens).retain(|_, (made_at, slot)| Some(*made_at) == mark && is_live(slot));
            if let Ok(mut slot) = self.standing.try_lock() {
                slot.take_if(|(deadline, _)| deadline.has_passed());
                if let Some((_, standing)) = &*slot {
                    standing.secrets.sweep();
                    standing.connections.sweep();
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Standing {
    pub fn is_sealed(&self, entry: &Entry) -> bool {
        self.seals.holds(&self.keys, entry)
    }

    /// Whether the owner took the preset away after this server read it, and has not sealed the same again.
    pub fn is_withdrawn(&self, entry: &Entry) -> bool {
        let name = entry.preset.name();
        // `revoke` sets the expiry to the present, and setting the clock back must not undo that.
        let times = entry.preset.rules.expires_at.zip(self.revoked_at.get(name));
        let is_revoked = times.is_some_and(|(expires_at, revoked_at)| expires_at <= *revoked_at);
        is_revoked || (self.withdrawn.contains(name) && !self.is_sealed(entry))
    }
}

impl Vault {
    /// Takes secrets out of an agent's text for a prompt or the log. `entry` is the preset that is being called.
    pub fn scrub_for_owner(&self, standing: &Standing, entry: Option<&Entry>, text: &str) -> String {
        let own = entry.map(|entry| entry.preset.secrets()).unwrap_or_default();
        let revealed = locked(&self.revealed);
        let is_named =
            |name: &str| standing.confirmed_secrets.contains(name) || own.contains(&name) || revealed.contains(name);
        crate::redact::scrub_for_owner(&standing.keys, &is_named, text)
    }
}

/// The secrets of all that the owner has confirmed. Only these are hidden from the owner: anyone can store a
/// secret, and so could hide any text.
pub(crate) fn confirmed_secrets(catalog: &Catalog, seals: &Seals, keys: &Keys) -> HashSet<String> {
    let mut names: HashSet<String> = keys.settings().secrets().map(str::to_owned).collect();
    for entry in catalog.entries.iter().filter(|entry| seals.holds(keys, &***entry)) {
        names.extend(entry.preset.secrets().into_iter().map(str::to_owned));
    }
    for server in catalog.servers.iter().filter(|server| seals.has(&format!("server/{}", server.name))) {
        names.extend(server.secrets());
    }
    names
}

fn no_answer() -> anyhow::Error {
    anyhow!("the keychain does not answer. Unlock it in the desktop session, then try again")
}
