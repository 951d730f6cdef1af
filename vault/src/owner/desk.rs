//! The vault's end of the sockets to a desk.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use channel::{Receiver, Sender};
use protocol::desk::{Answer, Bot, FromDesk, Task, ToDesk};
use protocol::prompt::Choice;
use tokio::sync::{SetOnce, oneshot};
use upstream::{UntrustedFile, locked};

/// How long the desk gets to close its prompts.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Desk {
    sender: Mutex<Option<Sender<ToDesk>>>,
    /// By the tasks' nonces.
    waiting: Mutex<HashMap<String, oneshot::Sender<Reply>>>,
    gone: SetOnce<()>,
    hung_up: SetOnce<()>,
    descriptors: UnixStream,
}

/// One socket for frames, and one for open files.
pub struct DeskSockets {
    frames: UnixStream,
    descriptors: UnixStream,
}

/// A task on the desk. Dropping it closes the task, and a prompt then shows `outcome`.
pub struct StartedTask<'a> {
    desk: &'a Desk,
    nonce: String,
    reply: oneshot::Receiver<Reply>,
    pub outcome: &'static str,
}

pub(super) struct Reply {
    pub answer: Result<Answer, String>,
    /// It comes with `Answer::Opened`.
    pub file: Option<UntrustedFile>,
}

impl DeskSockets {
    /// Makes the second socket, and sends the desk its end.
    pub fn on(frames: UnixStream) -> Result<Self> {
        let (descriptors, theirs) = UnixStream::pair()?;
        sandbox::descriptors::send(&frames, theirs)?;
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
            gone: SetOnce::new(),
            hung_up: SetOnce::new(),
            descriptors: sockets.descriptors,
        });
        tokio::spawn(desk.clone().listen(receiver));
        Ok(desk)
    }

    async fn listen(self: Arc<Self>, mut receiver: Receiver<FromDesk>) {
        loop {
            let message = tokio::select! {
                message = receiver.receive() => message,
                _ = self.hung_up.wait() => break,
            };
            let Ok(Some(FromDesk { nonce, answer })) = message else { break };
            // Taken even if nobody waits for it any more, or the next transfer would get it.
            let file = if answer == Ok(Answer::Opened) { self.receive_file() } else { None };
            if let Some(waiting) = locked(&self.waiting).remove(&nonce) {
                let _ = waiting.send(Reply { answer, file });
            }
        }
        locked(&self.sender).take();
        locked(&self.waiting).clear();
        let _ = self.gone.set(());
    }

    fn receive_file(&self) -> Option<UntrustedFile> {
        let (_, descriptors) = sandbox::descriptors::receive_with_byte(&self.descriptors).ok()?;
        // All are wrapped, since closing one that was not asked for could stall too.
        let files: Vec<UntrustedFile> = descriptors.into_iter().map(UntrustedFile::new).collect();
        files.into_iter().next()
    }

    pub(super) fn send_descriptors(&self, descriptors: &[OwnedFd]) -> Result<()> {
        Ok(sandbox::descriptors::send_with_byte(&self.descriptors, 0, descriptors)?)
    }

    pub fn use_bot(&self, bot: Result<Bot>) {
        self.send(&ToDesk::UseBot(bot.map_err(|error| format!("{error:#}"))));
    }

    pub fn start(&self, nonce: &str, task: Task) -> StartedTask<'_> {
        let (sender, reply) = oneshot::channel();
        if self.send(&ToDesk::Start { nonce: nonce.to_owned(), task }) {
            locked(&self.waiting).insert(nonce.to_owned(), sender);
        }
        StartedTask { desk: self, nonce: nonce.to_owned(), reply, outcome: "Cancelled" }
    }

    pub async fn run(&self, task: Task) -> Result<Answer, String> {
        self.start(&state::crypto::nonce(), task).answer().await
    }

    fn send(&self, message: &ToDesk) -> bool {
        locked(&self.sender).as_ref().is_some_and(|sender| sender.send(message).is_ok())
    }

    /// For a caller's own desk, which is not waited for.
    pub(crate) fn hang_up(&self) {
        locked(&self.sender).take();
        let _ = self.descriptors.shutdown(std::net::Shutdown::Both);
        let _ = self.hung_up.set(());
    }

    pub(crate) async fn gone(&self) {
        self.gone.wait().await;
    }

    pub(crate) async fn dismiss(&self) {
        locked(&self.sender).take();
        let _ = tokio::time::timeout(FAREWELL, self.gone()).await;
    }
}

impl StartedTask<'_> {
    pub async fn press(&mut self) -> Result<Choice, String> {
        match self.answer().await? {
            Answer::Pressed(choice) => Ok(choice),
            _ => Err("the desk's answer is not a button".to_owned()),
        }
    }

    pub(super) async fn answer(&mut self) -> Result<Answer, String> {
        self.reply().await.answer
    }

    pub(super) async fn reply(&mut self) -> Reply {
        let ended = |_| Reply { answer: Err("the desk process has ended. Restart the server".to_owned()), file: None };
        (&mut self.reply).await.unwrap_or_else(ended)
    }

    /// Starts a further step of the same task.
    pub(super) fn go_on(&self, task: Task) -> Self {
        self.desk.start(&self.nonce, task)
    }
}

impl Drop for StartedTask<'_> {
    fn drop(&mut self) {
        locked(&self.desk.waiting).remove(&self.nonce);
        self.desk.send(&ToDesk::Close { nonce: std::mem::take(&mut self.nonce), outcome: self.outcome.to_owned() });
    }
}
