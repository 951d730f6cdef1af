//! A session of our own MCP tools, from its start to its end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use client::Session;
use rmcp::ServiceExt;
use tokio::time::timeout;

use crate::link::Link;
use crate::server::Server;
use crate::stdio::PausedStdio;
use crate::transport::Transport;

/// How long the last answers and the vault's last records may take once the other side has gone.
const SHUTDOWN_TIME_LIMIT: Duration = Duration::from_millis(1200);

/// Returns the exit code.
pub async fn serve(session: Session, stdio: PausedStdio) -> i32 {
    let link = Arc::new(Link::new(session.vault.clone()));
    let (input, output) = stdio.resume();
    let server = Server::new(link.clone(), session.is_confined);
    let transport = Transport::new(input, output.clone(), link.clone());
    let mut serving = pin!(async {
        if let Ok(running) = server.serve(transport).await {
            let _ = running.waiting().await;
        }
        output.flush().await;
    });
    let mut delivering = pin!(session.deliver_pausing(|| output.flush()));
    tokio::select! {
        () = &mut serving => {}
        () = output.broken() => {}
        () = &mut delivering => {
            log::error!("the vault has ended, so this session ends too");
            let _ = timeout(SHUTDOWN_TIME_LIMIT, serving).await;
            return 1;
        }
    }
    link.vault.hang_up();
    let _ = timeout(SHUTDOWN_TIME_LIMIT, delivering).await;
    0
}
