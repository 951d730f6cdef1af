//! One caller's session, and what it remembers between calls.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use protocol::text::visible;
use state::activity::{self, Announced, RunningServer};
use state::audit::Lock;
use state::crypto;
use state::keys::Keys;
use upstream::{ReplyMemory, locked};

use crate::approvals::Approvals;
use crate::owner::Desk;
use crate::process::vault::Vault;
use crate::session::guarded_server::GuardedServer;
use protocol::failure::Failure;

pub struct Session {
    pub(crate) vault: Arc<Vault>,
    pub(crate) id: String,
    pub(crate) run: String,
    pub(crate) caller: Caller,
    pub(crate) approvals: Approvals,
    pub(crate) reply_memory: ReplyMemory,
    pub(crate) server: OnceLock<GuardedServer>,
    /// Whether the log says yet that this session speaks with its server.
    pub(crate) is_connection_recorded: AtomicBool,
    seen_lock: Mutex<Option<Lock>>,
    /// If this process is killed, the next one finds the session by this and gives its calls their outcome.
    announced: Mutex<Option<Arc<Announced>>>,
}

/// Who is at the other end of a service's socket. Both are `None` for a vault's own broker.
#[derive(Default)]
pub struct Caller {
    pub(crate) uid: Option<u32>,
    /// It only ever opens files, and is as little trusted as its broker.
    pub(crate) desk: Option<Arc<Desk>>,
}

impl Session {
    pub fn open(vault: &Arc<Vault>, caller: Caller) -> Arc<Self> {
        let id = hex::encode(crypto::random::<6>());
        let run = vault.run.clone().unwrap_or_else(|| id.clone());
        let session = Arc::new(Self {
            vault: vault.clone(),
            id,
            run,
            caller,
            approvals: Approvals::default(),
            reply_memory: ReplyMemory::default(),
            server: OnceLock::new(),
            is_connection_recorded: AtomicBool::new(false),
            seen_lock: Mutex::default(),
            announced: Mutex::default(),
        });
        if let Err(error) = session.announce() {
            log::warn!("{error:#}");
        }
        session
    }

    /// The session's file in `state/running/`, which is made now if that failed before. No call starts without it.
    pub(crate) fn announce(&self) -> anyhow::Result<Arc<Announced>> {
        let mut slot = locked(&self.announced);
        if let Some(announced) = &*slot {
            return Ok(announced.clone());
        }
        let running = RunningServer {
            pid: std::process::id(),
            since: jiff::Timestamp::now(),
            after_record: self.vault.log.position().unwrap_or_default().seq,
            run: self.run.clone(),
        };
        let announced = activity::announce(&self.vault.home, &self.id, &running)
            .map_err(|error| anyhow::anyhow!("{error:#}. Free disk space, or mend its permissions"))?;
        Ok(slot.insert(Arc::new(announced)).clone())
    }

    /// A service's own desk never opens a file for a caller, who would so get the service's rights.
    pub(crate) fn desk_for_files(&self) -> anyhow::Result<&Desk> {
        match &self.caller {
            Caller { desk: Some(desk), .. } => Ok(desk),
            Caller { uid: None, .. } => Ok(&self.vault.desk),
            Caller { uid: Some(_), .. } => {
                anyhow::bail!(
                    "no preset moved files when this session began, so it cannot open any. Restart this MCP server"
                )
            }
        }
    }

    /// A session that has seen the lock stays locked.
    pub(crate) fn check_lock(&self, keys: Option<&Keys>) -> Result<(), Failure> {
        let mut seen = locked(&self.seen_lock);
        if seen.is_none() {
            *seen = self.vault.log.lock(keys)?;
        }
        let Some(Lock { since, reason }) = &*seen else { return Ok(()) };
        Err(Failure::refused(format!(
            "mcp-warden is locked since {since}: {}. The user must run `mcp-warden unlock`, then restart this server",
            visible(reason)
        )))
    }
}
