//! The broker behind `exec`: an HTTP proxy. It reads what programs send, and can open no file and no connection.
//!
//! `front.rs` sorts each request. One with a placeholder goes to the vault (`keyed/`), and any other goes on without
//! a key (`keyless.rs`, `tunnel.rs`), over a connection that `exec` has made (`dialer.rs`).
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod answer;
mod dialer;
mod front;
mod head_watch;
mod keyed;
mod keyless;
mod note;
mod own_login;
pub mod placeholder;
mod run;
mod tls;
mod tunnel;
mod vault;

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::Result;
use protocol::exec::{FromProxy, ToProxy};
use protocol::message::ToBroker;
use tokio::net::TcpListener;

use crate::dialer::Dialer;
use crate::run::Run;
use crate::tls::Tls;
use crate::vault::Vault;

/// Confines this process and serves until `exec` ends. Returns the exit code.
pub fn serve(exec: UnixStream) -> Result<i32> {
    let descriptor_limit = sandbox::descriptors::raise_limit();
    let landlock = sandbox::confine(sandbox::Role::Proxy, &sandbox::Grants::default())?;
    let Ok([listener, vault, connections, roots]) =
        <[_; 4]>::try_from(sandbox::descriptors::receive_with_byte(&exec)?.1)
    else {
        // It has failed, and says why itself.
        return Ok(1);
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let listener = TcpListener::from_std(listener.into())?;
    let (to_exec, mut from_exec) = channel::open(exec)?;
    let (to_vault, mut from_vault) = channel::open(vault.into())?;
    let seccomp = sandbox::filter_syscalls(sandbox::Role::Proxy);
    log::debug!("the broker is confined; Landlock: {landlock:?}");

    let code = runtime.block_on(async {
        let Some(ToProxy::Setup(mut setup)) = from_exec.receive().await? else { return Ok(1) };
        let tls = Tls::new(setup.identity.take(), File::from(roots))?;
        // A vault that cannot start has said why on standard error.
        let Some(ToBroker::Hello(hello)) = from_vault.receive().await? else { return Ok(1) };
        seccomp.or_else(|missing| missing.unless_waived(hello.allow_missing_seccomp))?;
        let vault = Arc::new(Vault::new(to_vault, &hello.offer)?);
        to_exec.send(&FromProxy::Ready)?;
        let run = Arc::new(Run { setup: *setup, tls, vault, dialer: Dialer::new(to_exec, descriptor_limit) });
        tokio::spawn(front::accept(listener, run.clone()));
        tokio::spawn(run.vault.clone().deliver(from_vault));
        run.dialer.deliver(from_exec, connections.into()).await.map(|()| 0)
    });
    // The process ends next, and shutting the runtime down would only make more system calls.
    drop(entered);
    std::mem::forget(runtime);
    code
}
