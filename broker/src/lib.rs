//! The MCP server, and in `guard/` the go-between for another. It reads the agent's bytes and holds nothing worth taking: no file, network or secret.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod actions;
mod arguments;
mod definitions;
pub mod guard;
mod incoming;
mod link;
mod notice;
mod outgoing;
mod server;
mod stdio;
mod tool_changes;
mod tools;
mod transport;
mod unknown;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use protocol::message::ToBroker;
use rmcp::ServiceExt;
use tokio::time::timeout;

use crate::link::Link;
use crate::server::Server;
use crate::tools::Tools;
use crate::transport::Transport;

/// How long the last answers and the vault's last records may take once the other side has gone.
const FAREWELL: Duration = Duration::from_millis(1200);

/// Confines this process and serves the client on its standard streams. Returns the exit code.
pub fn run(vault: UnixStream) -> Result<i32> {
    let landlock = sandbox::confine(sandbox::Role::Broker, &sandbox::Grants::default())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let entered = runtime.enter();
    let (to_vault, mut from_vault) = channel::open(vault)?;
    let stdio = stdio::Parked::start(std::io::stdin(), std::io::stdout())?;
    let seccomp = sandbox::filter_syscalls(sandbox::Role::Broker);
    log::debug!("the broker is confined; Landlock: {landlock:?}");

    let serving = async {
        // A vault that cannot start has said why on standard error.
        let Some(ToBroker::Hello(hello)) = from_vault.receive().await? else { return Ok(1) };
        seccomp.or_else(|missing| missing.unless_waived(hello.allow_missing_seccomp))?;
        let link = Arc::new(Link::new(to_vault, Tools::new(&hello.offer)?));
        let (input, output) = stdio.release();
        let server = Server::new(link.clone());
        let transport = Transport::new(input, output.clone(), link.clone());
        let mut session = std::pin::pin!(async {
            if let Ok(running) = server.serve(transport).await {
                let _ = running.waiting().await;
            }
            output.flush().await;
        });
        let mut replies = std::pin::pin!(link.deliver(from_vault, &output));
        tokio::select! {
            () = &mut session => {}
            () = output.broken() => {}
            () = &mut replies => {
                log::error!("the vault has ended, so this session ends too");
                let _ = timeout(FAREWELL, session).await;
                return Ok(1);
            }
        }
        link.hang_up();
        let _ = timeout(FAREWELL, replies).await;
        anyhow::Ok(0)
    };
    let code = runtime.block_on(serving);
    // The process ends next, and shutting the runtime down would only make more system calls.
    drop(entered);
    std::mem::forget(runtime);
    code
}
