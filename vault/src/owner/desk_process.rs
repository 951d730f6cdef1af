//! Starting a desk.

use std::process::Child;
use std::sync::Arc;

use anyhow::Result;
use state::home::Home;

use super::desk::{Desk, DeskSockets};

/// The process ends when its sockets close.
pub struct DeskProcess {
    child: Child,
    sockets: DeskSockets,
}

impl DeskProcess {
    fn spawn(home: &Home) -> Result<Self> {
        let (child, frames) = sandbox::spawn::peer(&["--config-dir".into(), home.dir().into(), "__desk".into()])?;
        Ok(Self { child, sockets: DeskSockets::on(frames)? })
    }

    /// For one of the owner's commands: runs `work` with a desk, and leaves no process behind.
    pub fn with_temporary<T>(home: &Home, work: impl AsyncFnOnce(&Arc<Desk>) -> T) -> Result<T> {
        let Self { mut child, sockets } = Self::spawn(home)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async {
            let desk = Desk::connect(sockets)?;
            let result = work(&desk).await;
            desk.shut_down().await;
            Ok(result)
        });
        // A keychain call may hang for ever.
        runtime.shutdown_background();
        let _ = child.kill();
        child.wait()?;
        result
    }
}
