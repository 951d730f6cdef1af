//! The broker of a guarded server. It stands between a client and that server, and reads what both of them say.
//!
//! Each message is taken apart and written anew. The client's go to the vault, which checks them again and sends them.

mod asking;
mod from_client;
mod from_server;
mod handshake;
mod message;
mod relay;
mod requests;
mod tool_list;
mod tools;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use protocol::message::ToBroker;
use tokio::time::timeout;

use self::relay::Relay;
use crate::stdio::Parked;

/// How long telling a remote server of the end may take.
const FAREWELL: Duration = Duration::from_secs(1);

/// Confines this process and serves the client until it or the server ends. Returns the exit code.
pub fn serve(run: UnixStream, server: &str) -> Result<i32> {
    let landlock = sandbox::confine(sandbox::Role::Broker, &sandbox::Grants::default())?;
    let Ok([input, output, vault]) = <[_; 3]>::try_from(sandbox::descriptors::receive_with_byte(&run)?.1) else {
        // It has failed, and says why itself.
        return Ok(1);
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let (to_vault, mut from_vault) = channel::open(vault.into())?;
    let stdio = Parked::start(input, output)?;
    let seccomp = sandbox::filter_syscalls(sandbox::Role::Broker);
    log::debug!("the broker is confined; Landlock: {landlock:?}");

    let code = runtime.block_on(async {
        // A vault that cannot start has said why on standard error.
        let Some(ToBroker::Hello(hello)) = from_vault.receive().await? else { return Ok(1) };
        seccomp.or_else(|missing| missing.unless_waived(hello.allow_missing_seccomp))?;
        let (input, output) = stdio.release();
        let relay = Arc::new(Relay::new(server, to_vault, output.clone(), &hello.offer)?);
        let hearing = tokio::spawn(from_server::hear(relay.clone(), from_vault));
        tokio::spawn(tools::announce_changes(relay.clone()));
        tokio::select! {
            () = from_client::serve(&relay, input) => output.flush().await,
            () = output.broken() => {}
        }
        let has_failed = relay.requests.cut_off().is_some();
        let _ = timeout(FAREWELL, handshake::close(&relay)).await;
        relay.calls.hang_up();
        hearing.abort();
        anyhow::Ok(i32::from(has_failed))
    });
    // The process ends next, and shutting the runtime down would only make more system calls.
    drop(entered);
    std::mem::forget(runtime);
    code
}
