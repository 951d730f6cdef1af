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
    pub unconfirmed: Unconfirmed,
    pub warnings: Vec<String>,
}

/// The entries that wait for `confirm`. `None` where that is unknown.
#[derive(Default)]
pub struct Unconfirmed {
    pub presets: Option<Vec<String>>,
    pub servers: Option<Vec<String>>,
    pub profiles: Option<Vec<String>>,
    pub settings: Option<bool>,
}

impl Unconfirmed {
    fn read(admin: &Admin<'_>, catalog: &Catalog) -> Self {
        let profiles = admin.unconfirmed_profiles(catalog).ok();
        Self {
            presets: admin.unconfirmed_presets(catalog).ok(),
            servers: admin.unconfirmed_servers(catalog).ok(),
            profiles: profiles.map(|profiles| profiles.iter().map(|profile| profile.name.clone()).collect()),
            settings: catalog.settings.as_ref().ok().map(|settings| settings != admin.settings_in_force()),
        }
    }

    /// Whether any entry is known to wait.
    pub fn has_any(&self) -> bool {
        let has_names =
            [&self.presets, &self.servers, &self.profiles].into_iter().flatten().any(|names| !names.is_empty());
        has_names || self.settings == Some(true)
    }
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
        let (warnings, unconfirmed) = match (&admin, Catalog::read(home)) {
            (Ok(admin), Ok(catalog)) => (admin.warnings(&catalog), Unconfirmed::read(admin, &catalog)),
            (_, Err(error)) => (vec![format!("{error:#}")], Unconfirmed::default()),
            (Err(_), Ok(_)) => (Vec::new(), Unconfirmed::default()),
        };
        Self {
            lock,
            is_store_open: admin.is_ok(),
            store,
            channel: admin.ok().map(|admin| admin.channel().to_string()),
            servers: servers(home),
            waiting_calls: waiting_calls(home),
            unconfirmed,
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
