//! The vault process, from its start to its end.

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use state::activity::clear_up_after_the_dead;
use state::home::Home;
use tokio::signal::unix::{SignalKind, signal};

use crate::confine::confine;
use crate::owner::{self, Desk, DeskProcess, DeskSockets};
use crate::session::Caller;
use crate::vault::{Prepared, Role, Vault};
use crate::{frames, service};

/// Completes when the vault must end. It must be polled all the while, since it also keeps house.
type ToldToEnd = Pin<Box<dyn Future<Output = ()>>>;

/// Confines this process and serves one broker until it, the desk or a signal ends the session.
pub fn serve(home: &Home, broker: UnixStream, desk: UnixStream) -> Result<()> {
    // The broker takes the socket's end as the sign that all is on record.
    let _until_the_end = broker.try_clone()?;
    run(home, Role::Server, DeskSockets::on(desk)?, async |vault, told_to_end| {
        frames::serve(vault, Caller::default(), broker, told_to_end).await
    })
}

/// As [`serve`], for `exec --confine`: `user` may open further sessions for as long as that broker's lasts.
///
/// They are served as a service's callers are, so none has a file opened with the rights of this vault's desk.
pub fn serve_confined(home: &Home, broker: UnixStream, desk: UnixStream, door: UnixListener, user: u32) -> Result<()> {
    let _until_the_end = broker.try_clone()?;
    run(home, Role::Server, DeskSockets::on(desk)?, async |vault, told_to_end| {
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

/// Confines this process and serves the brokers of these users until the desk or a signal ends it.
pub fn serve_users(home: &Home, socket: &Path, users: &[u32]) -> Result<()> {
    let listener = service::bind(socket)?;
    let desk = DeskProcess::spawn(home)?.sockets;
    run(home, Role::Service, desk, async |vault, told_to_end| {
        service::accept(vault, listener, users, told_to_end).await
    })
}

fn run(
    home: &Home,
    role: Role,
    desk: DeskSockets,
    serve: impl AsyncFnOnce(&Arc<Vault>, ToldToEnd) -> Result<()>,
) -> Result<()> {
    let prepared = Prepared::read(home, role)?;
    for warning in prepared.catalog.all_warnings() {
        log::warn!("{warning}");
    }
    if let Ok(settings) = &prepared.catalog.settings {
        owner::check_transport_variable(settings)?;
    }
    confine(home, &prepared.catalog)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let vault = Vault::new(prepared, Desk::connect(desk)?);
        let told_to_end = told_to_end(vault.clone())?;
        clear_up_after_the_dead(&vault.home, &vault.log);
        let served = serve(&vault, told_to_end).await;
        vault.desk.dismiss().await;
        // The old refresh token is spent by now, so the new one must reach the store.
        drop(vault.renewals.write().await);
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
            () = vault.keep_house() => {}
        }
    }))
}
