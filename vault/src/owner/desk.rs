//! The vault's end of the sockets to a desk.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use channel::{Receiver, Sender};
use protocol::desk::{Bot, DeskError, DeskReply, FromDesk, Task, TaskOutcome, ToDesk};
use protocol::prompt::Choice;
use tokio::sync::{SetOnce, oneshot};
use upstream::{UntrustedFile, locked};

/// How long the desk gets to close its prompts.
const SHUTDOWN_TIME_LIMIT: Duration = Duration::from_secs(1);

pub struct Desk {
    sender: Mutex<Option<Sender<ToDesk>>>,
    /// Where each task's reply goes, by the task's nonce.
    waiting: Mutex<HashMap<String, oneshot::Sender<Reply>>>,
    /// Set when no more replies can come.
    closed: SetOnce<()>,
    /// Set when the vault stops reading replies.
    disconnected: SetOnce<()>,
    descriptors: UnixStream,
}

/// One socket for frames, and one for open files.
pub struct DeskSockets {
    frames: UnixStream,
    descriptors: UnixStream,
}

/// A task on the desk. Dropping this closes the task, and a prompt then shows `outcome`.
pub struct StartedTask<'a> {
    desk: &'a Desk,
    nonce: String,
    reply: oneshot::Receiver<Reply>,
    pub outcome: TaskOutcome,
}

pub(super) struct Reply {
    pub result: Result<DeskReply, DeskError>,
    /// The file that comes with [`DeskReply::Opened`].
    pub file: Option<UntrustedFile>,
}

impl DeskSockets {
    /// Makes the second socket, and sends the desk its end.
    pub fn on(frames: UnixStream) -> Result<Self> {
        let (descriptors, theirs) = UnixStream::pair()?;
        sandbox::descriptors::send(&frames, theirs)?;
        Self::new(frames, descriptors)
    }

    /// For a desk that has its end of `descriptors` already.
    pub(crate) fn new(frames: UnixStream, descriptors: UnixStream) -> Result<Self> {
        descriptors.set_nonblocking(true)?;
        Ok(Self { frames, descriptors })
    }
}

impl Desk {
    pub fn connect(sockets: DeskSockets) -> Result<Arc<Self>> {
        let (sender, receiver) = channel::open(sockets.frames)?;
        let desk = Arc::new(Self {
            sender: Mutex::new(Some(sender)),
            waiting: Mutex::default(),
            closed: SetOnce::new(),
            disconnected: SetOnce::new(),
            descriptors: sockets.descriptors,
        });
        tokio::spawn(desk.clone().listen(receiver));
        Ok(desk)
    }

    async fn listen(self: Arc<Self>, mut receiver: Receiver<FromDesk>) {
        loop {
            let message = tokio::select! {
                message = receiver.receive() => message,
                _ = self.disconnected.wait() => break,
            };
            let Ok(Some(FromDesk { nonce, result })) = message else { break };
            // The file is taken even if nobody waits for it any more, or the next transfer would get it.
            let file = if result == Ok(DeskReply::Opened) { self.receive_file() } else { None };
            if let Some(waiting) = locked(&self.waiting).remove(&nonce) {
                let _ = waiting.send(Reply { result, file });
            }
        }
        locked(&self.sender).take();
        locked(&self.waiting).clear();
        let _ = self.closed.set(());
    }

    fn receive_file(&self) -> Option<UntrustedFile> {
        let (_, descriptors) = sandbox::descriptors::receive_with_byte(&self.descriptors).ok()?;
        // Every descriptor is wrapped, since closing a file that was not asked for could stall too.
        let files: Vec<UntrustedFile> = descriptors.into_iter().map(UntrustedFile::new).collect();
        files.into_iter().next()
    }

    pub(super) fn send_descriptors(&self, descriptors: &[OwnedFd]) -> Result<()> {
        Ok(sandbox::descriptors::send_with_byte(&self.descriptors, 0, descriptors)?)
    }

    pub(crate) fn distrust(&self, writable: Vec<std::path::PathBuf>) {
        if !writable.is_empty() {
            self.send(&ToDesk::Distrust(writable));
        }
    }

    pub fn use_bot(&self, bot: Result<Bot>) {
        self.send(&ToDesk::UseBot(bot.map_err(DeskError::from)));
    }

    pub fn start(&self, nonce: &str, task: Task) -> StartedTask<'_> {
        let (sender, reply) = oneshot::channel();
        if self.send(&ToDesk::Start { nonce: nonce.to_owned(), task }) {
            locked(&self.waiting).insert(nonce.to_owned(), sender);
        }
        StartedTask { desk: self, nonce: nonce.to_owned(), reply, outcome: TaskOutcome::Cancelled }
    }

    pub async fn run(&self, task: Task) -> Result<DeskReply, DeskError> {
        self.start(&state::crypto::nonce(), task).result().await
    }

    fn send(&self, message: &ToDesk) -> bool {
        locked(&self.sender).as_ref().is_some_and(|sender| sender.send(message).is_ok())
    }

    /// Closes the sockets without waiting for the desk. This is for the desk that a service's client brings.
    pub(crate) fn disconnect(&self) {
        locked(&self.sender).take();
        let _ = self.descriptors.shutdown(std::net::Shutdown::Both);
        let _ = self.disconnected.set(());
    }

    pub(crate) async fn wait_until_closed(&self) {
        self.closed.wait().await;
    }

    /// Tells the desk to end, and gives it time to close its prompts.
    pub(crate) async fn shut_down(&self) {
        locked(&self.sender).take();
        let _ = tokio::time::timeout(SHUTDOWN_TIME_LIMIT, self.wait_until_closed()).await;
    }
}

impl StartedTask<'_> {
    pub async fn press(&mut self) -> Result<Choice, DeskError> {
        match self.result().await? {
            DeskReply::Pressed(choice) => Ok(choice),
            _ => Err(DeskError::NotAPress),
        }
    }

    pub(super) async fn result(&mut self) -> Result<DeskReply, DeskError> {
        self.reply().await.result
    }

    pub(super) async fn reply(&mut self) -> Reply {
        (&mut self.reply).await.unwrap_or(Reply { result: Err(DeskError::Ended), file: None })
    }

    /// Starts a further step of the same task.
    pub(super) fn continue_with(&self, task: Task) -> Self {
        self.desk.start(&self.nonce, task)
    }
}

impl Drop for StartedTask<'_> {
    fn drop(&mut self) {
        locked(&self.desk.waiting).remove(&self.nonce);
        self.desk.send(&ToDesk::Close { nonce: std::mem::take(&mut self.nonce), outcome: self.outcome });
    }
}
