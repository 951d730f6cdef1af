//! Choosing the store.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use policy::Settings;
use protocol::prompt::Prompt;
use state::audit::{Control, Log, Record};
use state::home::Home;
use state::keys::{Keys, Member};
use state::store::key::{KeySource, default_key_directory};
use state::store::keychain::Keychain;
use state::store::{Backend, Encrypted, Root, Store, StoreFile, StoreKind, kernel};
use vault::owner;

use crate::admin::Admin;
use crate::consent::Presence;
use crate::passphrase::read_new_passphrase;
use crate::terminal::Terminal;

/// Time to answer the keychain's own unlock prompt.
const KEYCHAIN_TIMEOUT: Duration = Duration::from_secs(25);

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

impl Setup {
    fn wanted_store(&self) -> Option<StoreChoice> {
        if self.key_file.is_some() { self.store.or(Some(StoreChoice::File)) } else { self.store }
    }

    fn agrees_with(&self, kind: &StoreKind) -> bool {
        let chosen = if *kind == StoreKind::Keychain { StoreChoice::Keychain } else { StoreChoice::File };
        let is_same_key = match &self.key_file {
            Some(path) => std::path::absolute(path).is_ok_and(|path| *kind == StoreKind::KeyFile(path)),
            None => true,
        };
        self.wanted_store().is_none_or(|wanted| wanted == chosen) && is_same_key
    }
}

/// Chooses a store if there is none. Run again, it finishes what is unfinished and never changes the store.
pub fn init(home: &Home, setup: &Setup, terminal: &dyn Terminal) -> Result<()> {
    let _lock = home.lock("init")?;
    // This creates the file of that lock, so that a later command which only reads leaves nothing new behind.
    drop(home.pause_edits());
    // The log is created first, since a store without a log counts as locked.
    let log = Log::new(home);
    log.position()?;
    let existing = state::store::store_kind(home)?;
    let store = match &existing {
        None => create(home, setup, terminal)?,
        Some(kind) => {
            ensure!(setup.agrees_with(kind), "this directory already has another store, and keeps it");
            match Store::open(home) {
                Err(_closed) if *kind == StoreKind::Passphrase => return Ok(()),
                store => store?,
            }
        }
    };
    let desktop = setup.desktop && !owner::wants_terminal();
    let member =
        Member { dir: home.dir().to_owned(), id: store.file.id.clone(), desktop, settings: Settings::default() };
    let root = Root::read(&*store.backend)?;
    let is_new_keychain = existing.is_none() && store.file.kind() == StoreKind::Keychain;
    // The id is saved before the root entry names it. Otherwise a kill would leave a keychain that belongs to nobody.
    if is_new_keychain && root.is_none() {
        store.file.write(home)?;
    }
    match root {
        Some(root) if store.is_member_of(&root) && root.is_init_unfinished(&store.file.id) => {}
        Some(root) if store.is_member_of(&root) => {
            return bring_up_to_date(&Admin { keys: store.keys()?, store, log, terminal }, &member);
        }
        Some(root) => {
            join(home, &root, member, terminal)?;
            if is_new_keychain {
                store.file.write(home)?;
            }
        }
        None => Root::new(member).write(&*store.backend)?,
    }
    start_log(home, &log, &store.keys()?)?;
    store.finish_init()
}

/// Whether there is no store yet, or [`init`] was cut short.
pub fn needs_init(home: &Home) -> Result<bool> {
    let Some(kind) = state::store::store_kind(home)? else { return Ok(true) };
    // What keeps the store from opening is for the command itself to report.
    let Ok(store) = Store::open(home) else { return Ok(false) };
    Ok(match Root::read(&*store.backend) {
        Ok(Some(root)) => root.is_init_unfinished(&store.file.id),
        // A keychain may have lost its entries, and only the user's own `init` starts it afresh.
        Ok(None) => kind != StoreKind::Keychain,
        Err(_) => false,
    })
}

/// `fresh` is what this directory's member record would be if it were created now.
fn bring_up_to_date(admin: &Admin<'_>, fresh: &Member) -> Result<()> {
    if admin.mend_entries()? > 0 {
        admin.terminal.tell("Stored values with line breaks or backslashes anew, in a form that every keyring keeps.");
    }
    if fresh.desktop && !admin.keys.member.desktop {
        admin.adopt_desktop()?;
    }
    Ok(())
}

fn create(home: &Home, setup: &Setup, terminal: &dyn Terminal) -> Result<Store> {
    let id = state::crypto::nonce();
    let wanted = setup.wanted_store();
    if wanted != Some(StoreChoice::File) {
        match writable_keychain() {
            Ok(keychain) => {
                let file = StoreFile { id, encrypted: None };
                return Ok(Store { home: home.clone(), file, backend: Box::new(keychain) });
            }
            Err(error) if wanted.is_some() => {
                return Err(error.context("cannot use the keychain; `--store file` needs none"));
            }
            Err(_) => terminal.tell("No keychain takes a write here, so secrets go in an encrypted file."),
        }
    }
    let (source, key) = match &setup.key_file {
        Some(path) => KeySource::new_file(path)?,
        None if terminal.is_present() && kernel::is_usable() => {
            let (source, key) = KeySource::new_passphrase(&read_new_passphrase(terminal, "New store passphrase: ")?)?;
            kernel::keep(&id, &key)?;
            (source, key)
        }
        None => KeySource::new_file(&default_key_directory()?.join(format!("{id}.key")))?,
    };
    StoreFile { id, encrypted: Some(Encrypted::empty(source, &key)?) }.write(home)?;
    Store::open(home)
}

/// A keychain may answer, and yet have no collection or no way to prompt.
fn writable_keychain() -> Result<Keychain> {
    let try_writing = || {
        let keychain = Keychain::connect()?;
        keychain.set("internal/probe", Some(&"probe".into()))?;
        keychain.set("internal/probe", None)?;
        Ok(keychain)
    };
    let (done, result) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send(try_writing()));
    result.recv_timeout(KEYCHAIN_TIMEOUT).ok().context("the keychain does not answer")?
}

/// A new directory has a fresh lock and log, so the owner of the first directory must admit it.
/// It then takes on the first directory's settings.
fn join(home: &Home, root: &Root, member: Member, terminal: &dyn Terminal) -> Result<()> {
    let first = root.members.first().context("the keychain's entry `internal/root` is damaged")?;
    // The first directory's vaults poll the bot, so the prompt is shown from that directory.
    let asked_in = if first.dir.is_dir() { Home::open(&first.dir)? } else { home.clone() };
    let file = StoreFile { id: first.id.clone(), encrypted: None };
    let store = Store { home: asked_in, file, backend: Box::new(Keychain::connect()?) };
    let admin = Admin { keys: root.keys(first), log: Log::new(&store.home), store, terminal };
    let prompt = Prompt::new("mcp-warden: share your secrets with another config directory?")
        .field("They belong to", &first.dir.to_string_lossy())
        .field("Asking", &home.dir().to_string_lossy())
        .field("Warning", "it has its own presets, lock and audit log");
    if let Err(failure) = admin.ask(admin.bot_in_force(), prompt, Presence::Required) {
        bail!(
            "the keychain's entries belong to {}: {}. `init --store file` makes a separate store",
            first.dir.display(),
            failure.reason
        );
    }
    let mut root = Root::read(&*admin.store.backend)?.context("the keychain has lost mcp-warden's entries")?;
    root.admit(Member { desktop: first.desktop || member.desktop, settings: first.settings.clone(), ..member });
    root.write(&*admin.store.backend)
}

fn start_log(home: &Home, log: &Log, keys: &Keys) -> Result<()> {
    if log.lock(Some(keys)).is_err() {
        // The log's chain was made with an earlier store's key, so nothing can be appended to it.
        log.archive(&home.state(&format!("audit-{}.db", jiff::Timestamp::now().as_second())))?;
    }
    log.append(Record::control(Control::Init, "mcp-warden", "store chosen"), Some(keys)).map(drop)
}
