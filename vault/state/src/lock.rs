//! The lock and narrowings. They need no owner, no open store and no valid config, and hold once they return.

use anyhow::{Result, anyhow};

use crate::audit::{Control, Log, Record, SealChange};
use crate::home::Home;
use crate::keys::Keys;
use crate::published::Published;
use crate::seal_name;
use crate::seals::{Seals, StagedSeal};
use crate::sending::{self, Calls};

/// Who asked for the lock.
pub struct Locker {
    pub client: String,
    /// The user id of a service's client.
    pub uid: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    Revoke,
    Deny,
    Remove,
    /// Less is allowed, and calls under way may go on.
    Tighten,
}

pub fn lock(home: &Home, reason: &str, by: Locker) -> Result<InForce> {
    home.restore_access();
    let record = Record { client: Some(by.client), uid: by.uid, ..Record::lock(reason) };
    let unrecorded = Log::new(home).append_urgently(record, None);
    let unrecorded = unrecorded.map_err(|error| anyhow!("NOT locked: {error:#}. End the servers instead"))?;
    Ok(InForce { unrecorded, calls: sending::wait_for_all(home) })
}

/// Tells running servers of a narrowing. If no new version is `staged`, the seal is destroyed and they drop the preset.
pub fn narrow(
    home: &Home,
    keys: Option<&Keys>,
    preset: &str,
    how: Narrowing,
    staged: Option<StagedSeal>,
) -> Result<InForce> {
    home.restore_access();
    let record = match how {
        Narrowing::Revoke => Record::control(Control::Revoke, preset, "access ends now"),
        Narrowing::Deny => Record::control(Control::DenyPreset, preset, "approval is deny"),
        Narrowing::Remove => Record::control(Control::RemovePreset, preset, "preset removed"),
        Narrowing::Tighten => Record::control(Control::TightenPreset, preset, "less is allowed"),
    };
    let destroyed = SealChange::destroying(&seal_name::of_rules(preset));
    let record = match &staged {
        Some(staged) => record.with_seal(staged),
        None => record.with_seal(&destroyed),
    };
    let unrecorded = Log::new(home).append_urgently(record, keys);
    let has_new_version = staged.is_some() && matches!(unrecorded, Ok(None));
    // This releases the seals' lock before the wait, since servers read the seals in order to end their calls.
    drop(staged);
    let unrecorded =
        unrecorded.map_err(|error| anyhow!("running servers were NOT told: {error:#}. End them instead"))?;
    if !has_new_version {
        Published::remove(home, preset);
        Seals::destroy(home, &destroyed.name);
    }
    let calls = if how == Narrowing::Tighten { Calls::Ended } else { sending::wait_for_preset(home, preset) };
    Ok(InForce { unrecorded, calls })
}

/// Makes a change to the store that running servers must notice, even if the log cannot take `record` afterwards or
/// this process is killed. Nothing is changed unless they are sure to notice.
pub fn change_store(
    home: &Home,
    keys: Option<&Keys>,
    record: Record,
    change: impl FnOnce() -> Result<()>,
) -> Result<InForce> {
    let removed_secret = record.preset.clone().filter(|_| record.removed_secret().is_some());
    let unrecorded = Log::new(home).append_after(change, record, keys)?;
    let calls = removed_secret.map_or(Calls::Ended, |subject| sending::wait_for_preset(home, &subject));
    Ok(InForce { unrecorded, calls })
}

/// The result of a lock, a narrowing or a change of the store that has taken effect.
pub struct InForce {
    /// Why the audit log does not have the record yet. `None` if it does.
    unrecorded: Option<anyhow::Error>,
    calls: Calls,
}

impl InForce {
    pub fn have_calls_ended(&self) -> bool {
        self.calls == Calls::Ended
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(problem) = &self.unrecorded {
            warnings.push(format!("it holds, and is not yet on record. No call runs until it is: {problem:#}"));
        }
        if self.calls == Calls::Unconfirmed {
            let warning = "a server with calls under way does not respond, and may be stopped. \
                           It ends them as soon as it goes on";
            warnings.push(warning.to_owned());
        }
        warnings
    }
}
