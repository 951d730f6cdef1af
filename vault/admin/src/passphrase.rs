//! A store with a passphrase: choosing and changing that, and opening and closing the store.

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use state::audit::{Control, Log, Record};
use state::home::Home;
use state::store::{Encrypted, Store, StoreFile, kernel};

use crate::admin::Admin;
use crate::terminal::Terminal;

const SHORTEST_PASSPHRASE: usize = 8;

struct PassphraseStore {
    id: String,
    encrypted: Encrypted,
}

/// `None` for a keychain or a key file, which need no opening and closing.
fn passphrase_store(home: &Home) -> Result<Option<PassphraseStore>> {
    let StoreFile { id, encrypted } = StoreFile::require(home)?;
    Ok(encrypted.filter(|encrypted| encrypted.key_file().is_none()).map(|encrypted| PassphraseStore { id, encrypted }))
}

/// Asks for the passphrase twice.
pub(crate) fn read_new_passphrase(terminal: &dyn Terminal, label: &str) -> Result<SecretString> {
    let passphrase = terminal.read_hidden(label)?;
    let length = passphrase.expose_secret().chars().count();
    ensure!(length >= SHORTEST_PASSPHRASE, "a passphrase needs at least {SHORTEST_PASSPHRASE} characters");
    let repeated = terminal.read_hidden("Repeat the passphrase: ")?;
    ensure!(repeated.expose_secret() == passphrase.expose_secret(), "the two passphrases differ");
    Ok(passphrase)
}

/// Returns whether the store has a passphrase.
pub fn open_store(home: &Home, terminal: &dyn Terminal) -> Result<bool> {
    if passphrase_store(home)?.is_none() {
        Store::open(home)?.keys()?;
        return Ok(false);
    }
    ensure!(terminal.is_present(), "opening the store needs its passphrase. Run `mcp-warden store open` in a terminal");
    state::store::open_with_passphrase(home, &terminal.read_hidden("Store passphrase: ")?)?;
    Admin::open(home, terminal)?.record(Record::control(Control::StoreOpen, "mcp-warden", "store opened"))?;
    Ok(true)
}

/// Returns whether the store has a passphrase.
pub fn close_store(home: &Home) -> Result<bool> {
    let Some(store) = passphrase_store(home)? else { return Ok(false) };
    let keys = Store::open(home).and_then(|store| store.keys()).ok();
    let record = Record::control(Control::StoreClose, "mcp-warden", "store closed");
    if state::lock::change_store(home, keys.as_ref(), record.clone(), || kernel::forget(&store.id)).is_err() {
        // Closing must not depend on the disk.
        kernel::forget(&store.id)?;
        let recorded = Log::new(home).append(record, keys.as_ref());
        recorded.context("the store is closed, but running servers were NOT told. End them")?;
    }
    Ok(true)
}

/// Asks for the old passphrase, which proves who the owner is, and then for the new one. It leaves the store open.
pub fn change_passphrase(home: &Home, terminal: &dyn Terminal) -> Result<()> {
    let store = passphrase_store(home)?.context(
        "this store has no passphrase. To move to one that has, run `mcp-warden backup`, \
         then `mcp-warden init --store file` and `mcp-warden restore` with a new --config-dir",
    )?;
    ensure!(terminal.is_present(), "changing the passphrase needs a terminal. Run it in one");
    let old_key = store.encrypted.key_from(&terminal.read_hidden("Store passphrase: ")?)?;
    let new = read_new_passphrase(terminal, "New store passphrase: ")?;
    state::store::change_passphrase(home, &old_key, &new)?;
    Admin::open(home, terminal)?.record(Record::control(Control::StorePassphrase, "mcp-warden", "passphrase changed"))
}
