//! The first run: creating the config and the store, and saying what was chosen.

use std::path::PathBuf;

use admin::status::{StoreKind, store_kind};
use admin::{Admin, Channel, Home, Setup, StoreChoice, Terminal};
use anyhow::Result;

pub const UNGUARDED: &str = "There is no desktop, Telegram or passphrase to prove who the owner is, \
                             so whoever can read the store can confirm a preset.";

/// The user's choices. Where there is none, what this machine offers decides.
#[derive(Default)]
pub struct StoreOptions {
    pub store: Option<StoreChoice>,
    pub key_file: Option<PathBuf>,
}

pub fn run(home: &Home, terminal: &dyn Terminal, options: StoreOptions) -> Result<()> {
    let verb = if admin::edit::create_config(home)? { "created" } else { "kept" };
    terminal.tell(&format!("Config: {} ({verb})", home.config_file().display()));

    let setup = Setup { store: options.store, key_file: options.key_file, desktop: desk::has_desktop() };
    admin::init(home, &setup, terminal)?;
    if let Some(kind) = store_kind(home)? {
        terminal.tell(&format!("Store: {}", describe_store(&kind)));
    }
    if let Ok(admin) = Admin::open(home, terminal) {
        terminal.tell(&format!("Approvals: {}", admin.channel()));
        if admin.channel() == Channel::Unguarded {
            terminal.tell(UNGUARDED);
        }
    }
    Ok(())
}

/// Opens the store, and sets one up first if there is none.
pub fn open_or_create_store<'a>(home: &Home, terminal: &'a dyn Terminal) -> Result<Admin<'a>> {
    if admin::needs_init(home)? {
        run(home, terminal, StoreOptions::default())?;
    }
    Admin::open(home, terminal)
}

pub fn describe_store(kind: &StoreKind) -> String {
    match kind {
        StoreKind::Keychain => "the system keychain".to_owned(),
        StoreKind::Passphrase => {
            "an encrypted file, with a passphrase. After a reboot, run `mcp-warden store open`".to_owned()
        }
        StoreKind::KeyFile(path) => format!(
            "an encrypted file, with its key in {}. That protects a copy of the config directory, \
             but not against a program that runs as you, or a backup that holds both",
            path.display()
        ),
    }
}
