//! The vault process, from its start to its end.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use state::activity::settle_orphaned_calls;
use state::home::Home;
use tokio::signal::unix::{SignalKind, signal};
use upstream::{LocalServer, ServerLink};

use crate::owner::{self, Desk, DeskProcess, DeskSockets};
use crate::process::confine::confine;
use crate::process::service;
use crate::process::vault::{Ancestor, Prepared, Role, Vault};
use crate::session::frames;
use crate::session::guarded_server::{GuardedServer, ToItsBroker};
use crate::session::login;
use crate::session::state::{Caller, Session};

/// At the end. It is longer than a token request and a write to the store may take together.
const TIME_TO_STORE_TOKENS: Duration = Duration::from_secs(60);

/// How long a server whose input has closed may go on writing to its standard error.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Completes when the vault must end. It must be polled all the while, since it also keeps house.
type ToldToEnd = Pin<Box<dyn Future<Output = ()>>>;

/// Confines this process and serves one broker until it, the desk or a signal ends the session.
pub fn serve(home: &Home, top: Ancestor, broker: UnixStream, desk: UnixStream) -> Result<()> {
    // The broker takes the socket's end as the sign that all is on record.
    let _until_the_end = broker.try_clone()?;
    run(Prepared::read(home, Role::Server)?.in_run_of(top), DeskSockets::on(desk)?, async |vault, told_to_end| {
        frames::serve(vault, Caller::default(), broker, told_to_end).await
    })
}

/// As [`serve`], for `exec --confine`: `user` may open further sessions for as long as that broker's lasts.
///
/// They are served as a service's callers are, so none has a file opened with the rights of this vault's desk.
pub fn serve_confined(
    home: &Home,
    top: Ancestor,
    broker: UnixStream,
    desk: UnixStream,
    door: UnixListener,
    user: u32,
) -> Result<()> {
    let _until_the_end = broker.try_clone()?;
    run(Prepared::read(home, Role::Server)?.in_run_of(top), DeskSockets::on(desk)?, async |vault, told_to_end| {
        let (while_it_runs, has_ended) = tokio::sync::oneshot::channel::<()>();
        let of_the_run = async {
            let _held = while_it_runs;
            frames::serve(vault, Caller::default(), broker, told_to_end).await
        };
        let users = [user];
        let from_inside = service::accept(vault, door, &users, async { drop(has_ended.await) });
        let (of_the_run, from_inside) = tokio::join!(of_the_run, from_inside);
        of_the_run.and(from_inside)
    })
}

/// As [`serve`], for the broker of one guarded server. `local` is that server, unless it is remote.
///
/// Whoever starts this brings the local server and its keys, so no secret of such a server is read here.
pub fn serve_guarded(
    home: &Home,
    name: &str,
    local: Option<LocalServer>,
    broker: UnixStream,
    desk: UnixStream,
) -> Result<()> {
    let _until_the_end = broker.try_clone()?;
    run(
        Prepared::read(home, Role::Server)?.guarding(name)?.in_run_of(Ancestor::Grandparent),
        DeskSockets::on(desk)?,
        async |vault, told_to_end| {
            let (to_broker, frames) = channel::open(broker)?;
            let listener = Arc::new(ToItsBroker { broker: to_broker.clone(), vault: vault.clone() });
            let (link, passing_errors) = match local {
                Some(local) => local.connect(listener).map(|(link, task)| (link, Some(task)))?,
                None => (ServerLink::remote(listener), None),
            };
            let session = Session::open(vault, Caller::default());
            let server = session.server.get_or_init(|| GuardedServer::new(name, link));
            let served = tokio::select! {
                served = frames::serve_session(session.clone(), (to_broker, frames), told_to_end) => served,
                never = server.end_once_taken_away(vault) => match never {},
            };
            // This closes a local server's input.
            drop(session);
            if let Some(passing_errors) = passing_errors {
                let _ = tokio::time::timeout(LAST_WORDS, passing_errors).await;
            }
            served
        },
    )
}

/// Confines this process, and signs in to a remote server or revokes its login, as the command on `socket` asks.
pub fn serve_login(home: &Home, server: &str, socket: UnixStream, desk: UnixStream) -> Result<()> {
    let prepared = Prepared::read(home, Role::Command)?.guarding(server)?.in_run_of(Ancestor::Parent);
    run(prepared, DeskSockets::on(desk)?, async |vault, told_to_end| {
        tokio::select! {
            served = login::serve(vault, server, socket) => served,
            () = told_to_end => Ok(()),
        }
    })
}

/// Confines this process and serves the brokers of these users until the desk or a signal ends it.
pub fn serve_users(home: &Home, socket: &Path, users: &[u32]) -> Result<()> {
    let listener = service::bind(socket)?;
    let desk = DeskProcess::spawn(home)?.sockets;
    run(Prepared::read(home, Role::Service)?, desk, async |vault, told_to_end| {
        service::accept(vault, listener, users, told_to_end).await
    })
}

fn run(
    prepared: Prepared,
    desk: DeskSockets,
    serve: impl AsyncFnOnce(&Arc<Vault>, ToldToEnd) -> Result<()>,
) -> Result<()> {
    for warning in prepared.catalog.all_warnings() {
        log::warn!("{warning}");
    }
    if let Ok(settings) = &prepared.catalog.settings {
        owner::check_transport_variable(settings)?;
    }
    confine(&prepared.home, &prepared.catalog)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let vault = Vault::new(prepared, Desk::connect(desk)?);
        let told_to_end = told_to_end(vault.clone())?;
        settle_orphaned_calls(&vault.home, &vault.log);
        let served = serve(&vault, told_to_end).await;
        vault.desk.dismiss().await;
        // The old refresh token is spent by now, so the new one must reach the store.
        if tokio::time::timeout(TIME_TO_STORE_TOKENS, vault.renewals.write()).await.is_err() {
            log::error!("a new refresh token could not be stored, and is lost. Sign in to its service again");
        }
        served
    });
    // A keychain call may hang for ever.
    runtime.shutdown_background();
    served
}

fn told_to_end(vault: Arc<Vault>) -> Result<ToldToEnd> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
            () = vault.desk.gone() => log::error!("the desk has ended, so this session ends too"),
            () = vault.housekeeping() => {}
        }
    }))
}
