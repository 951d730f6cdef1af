//! Windows: one yes that covers a preset's calls with one tool, in one session, for a time.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use policy::prompts::Seal;
use state::audit::{Generation, Log};
use state::seals::Sealable;
use upstream::{Deadline, locked};

use crate::authority::Authority;
use crate::loaded_preset::LoadedPreset;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub(crate) struct Windows(Mutex<HashMap<Scope, Window>>);

#[derive(PartialEq, Eq, Hash)]
struct Scope {
    preset_digest: [u8; 32],
    tool: String,
}

struct Window {
    /// The record of the approval.
    opened_by: i64,
    opened_in: Generation,
    ends: Deadline,
}

impl Windows {
    pub fn open(&self, loaded: &LoadedPreset, tool: &str, opened_by: i64, opened_in: Generation) {
        let ends = Deadline::after(Duration::from_secs(loaded.preset.window_seconds.unwrap_or(0)));
        locked(&self.0).insert(Scope::of(loaded, tool), Window { opened_by, opened_in, ends });
    }

    /// A window ends with its time, with the seal, and with any lock.
    pub fn find(&self, log: &Log, snapshot: &Snapshot, loaded: &LoadedPreset, tool: &str) -> Option<Authority> {
        let scope = Scope::of(loaded, tool);
        let mut windows = locked(&self.0);
        let window = windows.get(&scope)?;
        let is_open = !window.ends.has_passed()
            && snapshot.seal_of(loaded) == Seal::Holds
            && matches!(log.locked_since(window.opened_in), Ok(false));
        if is_open {
            return Some(Authority::Window { opened_by: window.opened_by });
        }
        windows.remove(&scope);
        None
    }
}

impl Scope {
    fn of(loaded: &LoadedPreset, tool: &str) -> Self {
        Self { preset_digest: *loaded.digest(), tool: tool.to_owned() }
    }
}
