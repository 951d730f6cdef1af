//! Choosing the store, and opening and closing it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use protocol::config::Settings;
use protocol::prompt::Prompt;
use secrecy::ExposeSecret;

use super::{Admin, Presence, Terminal};
use crate::audit::{self, Log};
use crate::home::Home;
use crate::owner;
use crate::store::file::{self, KeySource, Sealed};
use crate::store::keychain::Keychain;
use crate::store::{Backend, Member, Record, Root, Store};

/// Time to answer the keychain's own unlock prompt.
const KEYCHAIN_PATIENCE: Duration = Duration::from_secs(25);
const SHORTEST_PASSPHRASE: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreChoice {
    Keychain,
    File,
}

pub struct Setup {
    pub store: Option<StoreChoice>,
    pub key_file: Option<PathBuf>,
    /// Whether prompts can be shown on a desktop now.
    pub desktop: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreKind {
    Keychain,
    Passphrase,
    KeyFile(PathBuf),
}

pub fn store_kind(home: &Home) -> Result<Option<StoreKind>> {
    Ok(Record::read(home)?.map(|record| match &record.file {
        None => StoreKind::Keychain,
        Some(sealed) => sealed.key_file().map_or(StoreKind::Passphrase, |path| StoreKind::KeyFile(path.to_owned())),
    }))
}

/// Chooses a store if there is none. Run again, it finishes what is unfinished and never changes the store.
pub fn init(home: &Home, setup: &Setup, terminal: &dyn Terminal) -> Result<()> {
    let _lock = home.lock("init")?;
    let wanted = setup.store.or(setup.key_file.as_ref().map(|_| StoreChoice::File));
    // The log comes first: one that is missing beside a store means locked.
    let log = Log::new(home);
    log.last_record()?;
    let (store, is_new) = match Record::read(home)? {
        Some(record) => {
            let chosen = if record.file.is_some() { StoreChoice::File } else { StoreChoice::Keychain };
            let key_file = record.file.as_ref().and_then(Sealed::key_file);
            let same_key =
                setup.key_file.as_ref().is_none_or(|path| std::path::absolute(path).ok().as_deref() == key_file);
            ensure!(
                wanted.is_none_or(|wanted| wanted == chosen) && same_key,
                "this directory already has another store, and keeps it"
            );
            match Store::open(home) {
                Err(_) if key_file.is_none() && chosen == StoreChoice::File => return Ok(()),
                store => (store?, false),
            }
        }
        None => (create(home, wanted, setup, terminal)?, true),
    };
    let desktop = setup.desktop && !owner::wants_terminal();
    let member =
        Member { dir: home.dir().to_owned(), id: store.record.id.clone(), desktop, settings: Settings::default() };
    match Root::read(&*store.backend)? {
        Some(root) if store.place_in(&root).is_some() => {
            let admin = Admin { keys: store.keys()?, store, log, terminal };
            if admin.mend_entries()? > 0 {
                terminal
                    .tell("Stored values with line breaks or backslashes anew, in a form that every keyring keeps.");
            }
            return if desktop && !admin.keys.member.desktop { admin.adopt_desktop() } else { Ok(()) };
        }
        Some(root) => join(home, &root, member, terminal)?,
        None => Root::new(member).write(&*store.backend)?,
    }
    if is_new && store.record.file.is_none() {
        store.record.write(home)?;
    }
    start_log(home, &log, &store.keys()?)
}

fn create(home: &Home, wanted: Option<StoreChoice>, setup: &Setup, terminal: &dyn Terminal) -> Result<Store> {
    let id = crate::nonce();
    if wanted != Some(StoreChoice::File) {
        match writable_keychain() {
            Ok(keychain) => {
                return Ok(Store {
                    home: home.clone(),
                    record: Record { id, file: None },
                    backend: Box::new(keychain),
                });
            }
            Err(error) if wanted.is_some() => {
                return Err(error.context("cannot use the keychain; `--store file` needs none"));
            }
            Err(_) => terminal.tell("No keychain takes a write here, so secrets go in an encrypted file."),
        }
    }
    let (source, key) = match &setup.key_file {
        Some(path) => KeySource::new_file(path)?,
        None if terminal.is_present() && file::can_stay_open() => {
            let passphrase = terminal.read_hidden("New store passphrase: ")?;
            ensure!(
                passphrase.expose_secret().chars().count() >= SHORTEST_PASSPHRASE,
                "a passphrase needs at least {SHORTEST_PASSPHRASE} characters"
            );
            ensure!(
                terminal.read_hidden("Repeat the passphrase: ")?.expose_secret() == passphrase.expose_secret(),
                "the two passphrases differ"
            );
            let (source, key) = KeySource::new_passphrase(&passphrase)?;
            file::keep_open(&id, &key)?;
            (source, key)
        }
        None => KeySource::new_file(&file::default_key_directory()?.join(format!("{id}.key")))?,
    };
    Record { id, file: Some(Sealed::empty(source, &key)?) }.write(home)?;
    Store::open(home)
}

/// A keychain may answer, and yet have no collection or no way to prompt.
fn writable_keychain() -> Result<Keychain> {
    let (done, result) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let write = |keychain: Keychain| {
            keychain.set("internal/probe", Some(&"probe".into()))?;
            keychain.set("internal/probe", None).map(|()| keychain)
        };
        done.send(Keychain::connect().and_then(write))
    });
    result.recv_timeout(KEYCHAIN_PATIENCE).ok().context("the keychain does not answer")?
}

/// A new directory has a fresh lock and log, so the first directory's owner must let it in. It takes on their settings.
fn join(home: &Home, root: &Root, member: Member, terminal: &dyn Terminal) -> Result<()> {
    let first = root.members.first().context("the keychain's entry `internal/root` is damaged")?;
    // Its servers poll the bot from there.
    let asked_in = if first.dir.is_dir() { Home::open(&first.dir)? } else { home.clone() };
    let store = Store {
        home: asked_in,
        record: Record { id: first.id.clone(), file: None },
        backend: Box::new(Keychain::connect()?),
    };
    let admin = Admin { keys: root.keys(first, false), log: Log::new(&store.home), store, terminal };
    let prompt = Prompt::new("mcp-warden: share your secrets with another config directory?")
        .field("They belong to", &first.dir.to_string_lossy())
        .field("Asking", &home.dir().to_string_lossy())
        .field("Warning", "it has its own presets, lock and audit log");
    if let Err(stop) = admin.ask(owner::bot(&admin.store, &first.settings), prompt, Presence::Required) {
        bail!(
            "the keychain's entries belong to {}: {}. `init --store file` makes a separate store",
            first.dir.display(),
            stop.reason
        );
    }
    let mut root = Root::read(&*admin.store.backend)?.context("the keychain has lost mcp-warden's entries")?;
    root.members.retain(|other| other.dir != member.dir);
    root.members.push(Member { desktop: first.desktop || member.desktop, settings: first.settings.clone(), ..member });
    root.write(&*admin.store.backend)
}

fn start_log(home: &Home, log: &Log, keys: &crate::store::Keys) -> Result<()> {
    if log.lock(Some(keys)).is_err() {
        // It was chained under an earlier store, and can no longer be added to.
        let kept = home.state(&format!("audit-{}.db", jiff::Timestamp::now().as_second()));
        log.archive(&kept)?;
    }
    log.append(audit::Record::control("init", "mcp-warden", "store chosen"), Some(keys)).map(drop)
}

impl Admin<'_> {
    fn adopt_desktop(&self) -> Result<()> {
        let record = audit::Record::control("confirm_settings", "mcp-warden", "approvals move to the desktop");
        let record = self.consent(
            record,
            Prompt::new("mcp-warden: ask for approvals on this desktop from now on?"),
            Presence::Optional,
        )?;
        self.store.update_root(|root, index| root.members[index].desktop = true)?;
        self.record(record)
    }
}

/// The record of a passphrase store. Other stores do not open and close.
fn passphrase_store(home: &Home) -> Result<Option<(String, Sealed)>> {
    let Record { id, file } = Record::require(home)?;
    Ok(file.filter(|sealed| sealed.key_file().is_none()).map(|sealed| (id, sealed)))
}

/// Returns whether the store has a passphrase.
pub fn open_store(home: &Home, terminal: &dyn Terminal) -> Result<bool> {
    let Some((id, sealed)) = passphrase_store(home)? else { return Store::open(home)?.keys().map(|_| false) };
    ensure!(terminal.is_present(), "opening the store needs its passphrase. Run `mcp-warden store open` in a terminal");
    file::keep_open(&id, &sealed.key_from(&terminal.read_hidden("Store passphrase: ")?)?)?;
    Admin::open(home, terminal)?
        .record(audit::Record::control("store_open", "mcp-warden", "store opened"))
        .map(|()| true)
}

/// Returns whether the store has a passphrase.
pub fn close_store(home: &Home) -> Result<bool> {
    let Some((id, _)) = passphrase_store(home)? else { return Ok(false) };
    let keys = Store::open(home).and_then(|store| store.keys()).ok();
    file::close(&id)?;
    Log::new(home)
        .append(audit::Record::control("store_close", "mcp-warden", "store closed"), keys.as_ref())
        .map(|_| true)
}
