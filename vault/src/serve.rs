//! The vault process, from its start to its end.

use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use anyhow::Result;
use sandbox::{FileWall, VaultAccess};
use tokio::signal::unix::{SignalKind, signal};

use crate::audit::Log;
use crate::catalog::Catalog;
use crate::home::{self, Home};
use crate::notice::{self, Running, Waiting};
use crate::owner::{self, Desk};
use crate::service;
use crate::session::{self, Caller};
use crate::standing::Vault;
use crate::store::{self, Record};

enum Callers<'a> {
    Broker(UnixStream),
    Users(UnixListener, &'a [u32]),
}

/// Confines this process and serves one broker until it, the desk or a signal ends the session.
pub fn serve(home: Home, broker: UnixStream) -> Result<()> {
    run(home, Callers::Broker(broker))
}

/// Confines this process and serves the brokers of these users until the desk or a signal ends it.
pub fn serve_users(home: Home, socket: &std::path::Path, users: &[u32]) -> Result<()> {
    run(home, Callers::Users(service::bind(socket)?, users))
}

fn run(home: Home, callers: Callers<'_>) -> Result<()> {
    let desk = Desk::spawn(&home)?;
    let log = Log::new(&home);
    // Noted before the config is read, so that no narrowing falls between the two.
    let config_read_at = log.position().unwrap_or_default();
    let catalog = Catalog::parse_for(
        matches!(callers, Callers::Users(..)),
        &home,
        &home::read_text(&home.config_file())?.unwrap_or_default(),
    )?;
    catalog.all_warnings().iter().for_each(|warning| log::warn!("{warning}"));
    catalog.settings.iter().try_for_each(owner::check_transport_variable)?;
    confine(&home, &catalog)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let vault = Arc::new(Vault::new(home, catalog, log, config_read_at, Desk::connect(desk)?));
        let mut ends = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
        let [Ok(terminate), Ok(interrupt), Ok(hangup)] = &mut ends else { anyhow::bail!("cannot handle signals") };
        let told_to_end = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hangup.recv() => {}
                () = vault.desk.gone() => log::error!("the desk has ended, so this session ends too"),
                () = vault.keep_house() => {}
            }
        };
        clear_up_after_the_dead(&vault.home, &vault.log);
        // The broker takes the socket's end as the sign that all is on record.
        let _until_the_end = if let Callers::Broker(broker) = &callers { Some(broker.try_clone()?) } else { None };
        let served = match callers {
            Callers::Broker(broker) => session::serve(&vault, Caller::default(), broker, told_to_end).await,
            Callers::Users(listener, users) => service::accept(&vault, listener, users, told_to_end).await,
        };
        vault.desk.dismiss().await;
        // The old refresh token is spent by now, so the new one must reach the store.
        drop(vault.rotations.write().await);
        served
    });
    // A keychain call may hang for ever.
    runtime.shutdown_background();
    served
}

fn confine(home: &Home, catalog: &Catalog) -> Result<()> {
    let mut access = VaultAccess { state: home.state(""), ..VaultAccess::default() };
    std::env::set_current_dir(&access.state)?;
    let record = Record::read(home).unwrap_or_default();
    if let Some(sealed) = record.as_ref().and_then(|record| record.file.as_ref()) {
        access.read.extend(
            sealed.key_file().and_then(|path| Some(path.canonicalize().unwrap_or(path.into()).parent()?.to_owned())),
        );
    } else {
        access.sockets = store::keychain::bus_directories();
    }
    // PostgreSQL's socket directories.
    let hosts = catalog.entries.iter().filter_map(|entry| entry.preset.login()).map(|login| &login.host);
    access.sockets.extend(hosts.filter(|host| host.starts_with('/')).map(Into::into));
    // Either store may be chosen while this server runs.
    if let (None, Ok(directory)) = (record, store::file::default_key_directory()) {
        let _ = home::private_directory(&directory);
        access.read.push(directory);
    }
    let (file_wall, filter) = sandbox::confine_vault(&access)?;
    if file_wall == FileWall::Missing && cfg!(target_os = "linux") {
        log::warn!("this kernel has no Landlock, so the vault is not kept from the user's files");
    }
    filter.or_else(|missing| missing.unless_waived(catalog.allow_missing_seccomp))
}

/// Settles the audit rows of vaults that were killed, and takes their notices down.
pub(crate) fn clear_up_after_the_dead(home: &Home, log: &Log) {
    for dead in notice::all::<Running>(home).into_iter().filter(|found| !found.alive) {
        if log.settle(&dead.name, dead.notice.after_record).is_ok() {
            notice::take_down::<Running>(home, &dead.name);
        }
    }
    for dead in notice::all::<Waiting>(home).into_iter().filter(|found| !found.alive) {
        notice::take_down::<Waiting>(home, &dead.name);
    }
}
