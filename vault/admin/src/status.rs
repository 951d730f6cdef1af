//! What can be told about the state without the store's key.

use std::time::SystemTime;

use anyhow::Result;
use protocol::text::visible;
pub use state::activity::{Found, RunningSession, WaitingPrompt};
pub use state::audit::Lock;
use state::audit::{Generation, Log};
use state::home::Home;
use state::seals::Sealable;
pub use state::store::{StoreKind, store_kind};
use vault::{Catalog, WrappedServer};

/// Everything that decides which entries are confirmed. While it stays the same, the store need not be opened again.
#[derive(PartialEq)]
pub struct SealInputs {
    generation: Option<Generation>,
    digests: Vec<[u8; 32]>,
    file_times: Vec<Option<SystemTime>>,
}

impl SealInputs {
    pub fn read(home: &Home, catalog: &Catalog, servers: &[WrappedServer<'_>]) -> Self {
        let mut digests: Vec<_> = catalog.rules.iter().map(|loaded| *loaded.digest()).collect();
        digests.extend(servers.iter().map(|wrapped| *wrapped.digest()));
        let mut files = vec![home.config_file(), home.state("seals.json"), home.state("store.json")];
        files.extend(state::files::entries(&home.state("tools")).unwrap_or_default());
        let file_times =
            files.iter().map(|file| file.metadata().and_then(|metadata| metadata.modified()).ok()).collect();
        Self { generation: Log::new(home).generation().ok(), digests, file_times }
    }
}

pub fn has_store(home: &Home) -> Result<bool> {
    Ok(store_kind(home)?.is_some())
}

pub fn running_servers(home: &Home) -> Result<Vec<Found<RunningSession>>> {
    state::activity::alive(home)
}

pub fn waiting_prompts(home: &Home) -> Result<Vec<Found<WaitingPrompt>>> {
    state::activity::alive(home)
}

/// Whether the original mcp-warden has left secrets on this machine.
pub fn has_original_secrets() -> bool {
    state::store::original::is_present()
}

pub fn lock_line(lock: Result<Option<Lock>>) -> String {
    match lock {
        Ok(None) => "not locked".to_owned(),
        Ok(Some(Lock { since, reason })) => format!("LOCKED since {}: {}", visible(&since), visible(&reason)),
        Err(error) => format!("{error:#}"),
    }
}
