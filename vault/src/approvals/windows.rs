//! Windows: one yes that covers a preset's calls with one tool, in one session, for a time.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use config::Seal;
use state::audit::{Generation, Log};
use state::seals::Sealable;
use upstream::{Deadline, locked};

use crate::gate::authority::Authority;
use crate::gate::preset_call::PresetCall;
use crate::rules::snapshot::Snapshot;

#[derive(Default)]
pub(crate) struct Windows(Mutex<HashMap<Scope, Window>>);

#[derive(PartialEq, Eq, Hash)]
struct Scope {
    preset_digest: [u8; 32],
    /// The name of one of our tools, or of a wrapped server's tool.
    tool: String,
}

struct Window {
    /// The number of the approval's record in the log.
    opened_by: i64,
    opened_in: Generation,
    ends: Deadline,
}

impl Windows {
    pub fn open(&self, call: &PresetCall, opened_by: i64, opened_in: Generation) {
        let ends = Deadline::after(Duration::from_secs(call.preset.preset.window_seconds.unwrap_or(0)));
        locked(&self.0).insert(Scope::of(call), Window { opened_by, opened_in, ends });
    }

    /// The open window that covers `call`, if there is one.
    pub fn find(&self, log: &Log, snapshot: &Snapshot, call: &PresetCall) -> Option<Authority> {
        let scope = Scope::of(call);
        let mut windows = locked(&self.0);
        let window = windows.get(&scope)?;
        if window.is_open(log, snapshot, call) {
            return Some(Authority::Window { opened_by: window.opened_by });
        }
        windows.remove(&scope);
        None
    }
}

impl Window {
    /// A window ends with its time, with the preset's seal, and with any lock or revocation.
    fn is_open(&self, log: &Log, snapshot: &Snapshot, call: &PresetCall) -> bool {
        if self.ends.has_passed() || snapshot.seal_of(call.preset.as_ref()) != Seal::Holds {
            return false;
        }
        log.endings_since(self.opened_in).is_ok_and(|endings| !endings.locked && !call.was_withdrawn(&endings))
    }
}

impl Scope {
    fn of(call: &PresetCall) -> Self {
        Self { preset_digest: *call.preset.digest(), tool: call.action.called_tool() }
    }
}
