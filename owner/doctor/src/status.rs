//! The facts that `status` shows.

use admin::status::{Lock, running_servers, store_kind, waiting_prompts};
use admin::{Admin, Catalog, Home, Terminal};
use anyhow::Result;
use protocol::text::{clip, visible};
use setup::first_run::describe_store;

/// Whatever cannot be read is left unknown, and the rest is shown all the same.
pub struct LocalStatus {
    pub lock: Result<Option<Lock>>,
    pub is_store_open: bool,
    /// The kind of store, or the reason why it is closed.
    pub store: String,
    pub channel: Option<String>,
    pub servers: Result<Vec<String>>,
    pub waiting_calls: Result<Vec<String>>,
    pub unconfirmed_presets: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

impl LocalStatus {
    pub fn read(home: &Home, terminal: &dyn Terminal) -> Self {
        let admin = Admin::open(home, terminal);
        let lock = match &admin {
            Ok(admin) => admin.lock_in_force(),
            Err(_) => admin::lock_on_record(home),
        };
        let store = match (&admin, store_kind(home)) {
            (Err(error), _) => format!("{error:#}"),
            (Ok(_), Ok(Some(kind))) => format!("open: {}", describe_store(&kind)),
            (Ok(_), _) => String::new(),
        };
        let (warnings, unconfirmed_presets) = match (&admin, Catalog::read(home)) {
            (Ok(admin), Ok(catalog)) => (admin.warnings(&catalog), admin.unconfirmed_presets(&catalog).ok()),
            (_, Err(error)) => (vec![format!("{error:#}")], None),
            (Err(_), Ok(_)) => (Vec::new(), None),
        };
        Self {
            lock,
            is_store_open: admin.is_ok(),
            store,
            channel: admin.ok().map(|admin| admin.channel().to_string()),
            servers: servers(home),
            waiting_calls: waiting_calls(home),
            unconfirmed_presets,
            warnings,
        }
    }

    /// A lock that cannot be read counts as in force.
    pub fn is_locked(&self) -> bool {
        !matches!(self.lock, Ok(None))
    }
}

pub fn servers(home: &Home) -> Result<Vec<String>> {
    let running = running_servers(home)?.into_iter();
    Ok(running
        .map(|found| {
            format!("session {}, pid {}, since {:.0}", visible(&found.name), found.activity.pid, found.activity.since)
        })
        .collect())
}

pub fn waiting_calls(home: &Home) -> Result<Vec<String>> {
    let waiting = waiting_prompts(home)?.into_iter();
    Ok(waiting
        .map(|found| {
            format!("{} (since {:.0})", visible(&clip(found.activity.prompt.title(), 120)), found.activity.since)
        })
        .collect())
}

pub fn counted_if_known(items: &Result<Vec<String>>) -> String {
    items.as_deref().map_or_else(|error| format!("unknown: {error:#}"), counted)
}

/// A count, and then a line for each item.
pub fn counted(items: &[String]) -> String {
    items.iter().fold(items.len().to_string(), |text, item| format!("{text}\n  {item}"))
}
