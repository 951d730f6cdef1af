//! The vault's end of the socket to its desk.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use protocol::config::{Origin, Settings};
use protocol::desk::{Bot, Choice, FromDesk, Surface, ToDesk};
use protocol::policy::url_encoded;
use protocol::prompt::Prompt;
use sandbox::channel::{Receiver, Sender};
use secrecy::ExposeSecret;
use tokio::sync::{SetOnce, oneshot};
use zeroize::Zeroizing;

use super::files::Untrusted;
use crate::home::Home;
use crate::locked;
use crate::store::Store;

/// With the file, if the desk sent one.
type Answer = Result<(Choice, Option<Untrusted>), String>;

pub(crate) struct Desk {
    sender: Mutex<Option<Sender<ToDesk>>>,
    waiting: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
    gone: SetOnce<()>,
    hung_up: SetOnce<()>,
    pub(super) descriptors: UnixStream,
}

/// The sockets to a desk that has been started: one for frames, and one for open files.
pub(crate) struct Started(UnixStream, UnixStream);

impl Started {
    pub fn on(frames: UnixStream) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        sandbox::descriptors::send(&frames, theirs)?;
        ours.set_nonblocking(true)?;
        Ok(Self(frames, ours))
    }
}

/// A prompt on the desk. Dropping it closes the prompt, which then shows `outcome`.
pub(crate) struct Shown<'a> {
    pub(super) desk: &'a Desk,
    pub(super) nonce: String,
    answer: oneshot::Receiver<Answer>,
    pub outcome: &'static str,
}

impl Desk {
    /// Starts the desk's process. It ends when this socket closes.
    pub fn spawn(home: &Home) -> Result<Started> {
        let (_, frames) = sandbox::spawn::peer(&["--config-dir".into(), home.dir().into(), "__desk".into()])?;
        Started::on(frames)
    }

    pub fn connect(Started(frames, descriptors): Started) -> Result<Arc<Self>> {
        let (sender, receiver) = sandbox::channel::open(frames)?;
        let desk = Arc::new(Self {
            sender: Mutex::new(Some(sender)),
            waiting: Mutex::default(),
            gone: SetOnce::new(),
            hung_up: SetOnce::new(),
            descriptors,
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
            let Ok(Some(message)) = message else { break };
            let (nonce, answer) = match message {
                FromDesk::Answer { nonce, answer } => (nonce, answer.map(|choice| (choice, None))),
                // Taken even if nobody waits for it any more, or the next transfer would get it.
                FromDesk::Opened { nonce } => {
                    let (_, sent) = sandbox::descriptors::receive_with_byte(&self.descriptors).unwrap_or_default();
                    (nonce, Ok((Choice::Approve, sent.into_iter().map(Untrusted::new).reduce(|first, _| first))))
                }
            };
            let _ = locked(&self.waiting).remove(&nonce).map(|waiting| waiting.send(answer));
        }
        locked(&self.sender).take();
        locked(&self.waiting).clear();
        let _ = self.gone.set(());
    }

    pub fn use_bot(&self, bot: Result<Bot>) {
        self.send(&ToDesk::UseBot(bot.map_err(|error| format!("{error:#}"))));
    }

    pub fn show(&self, nonce: &str, surface: Surface, prompt: &Prompt, seconds: u64) -> Shown<'_> {
        self.request(nonce, &ToDesk::Ask { nonce: nonce.to_owned(), surface, prompt: prompt.clone(), seconds })
    }

    pub async fn announce(&self, text: &str) -> Result<(), String> {
        let nonce = crate::nonce();
        self.request(&nonce, &ToDesk::Announce { nonce: nonce.clone(), text: text.to_owned() }).answer().await.map(drop)
    }

    pub async fn bot_has_webhook(&self) -> Result<bool, String> {
        let nonce = crate::nonce();
        Ok(self.request(&nonce, &ToDesk::CheckBot { nonce: nonce.clone() }).answer().await? == Choice::Deny)
    }

    pub fn hang_up(&self) {
        locked(&self.sender).take();
        let _ = self.descriptors.shutdown(std::net::Shutdown::Both);
        let _ = self.hung_up.set(());
    }

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    /// Gives the desk a moment to close its prompts.
    pub async fn dismiss(&self) {
        locked(&self.sender).take();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.gone()).await;
    }

    pub(super) fn request(&self, nonce: &str, message: &ToDesk) -> Shown<'_> {
        let (reply, answer) = oneshot::channel();
        if self.send(message) {
            locked(&self.waiting).insert(nonce.to_owned(), reply);
        }
        Shown { desk: self, nonce: nonce.to_owned(), answer, outcome: "Cancelled" }
    }

    fn send(&self, message: &ToDesk) -> bool {
        locked(&self.sender).as_ref().is_some_and(|sender| sender.send(message).is_ok())
    }
}

impl Shown<'_> {
    pub async fn answer(&mut self) -> Result<Choice, String> {
        self.reply().await.map(|(choice, _)| choice)
    }

    pub(super) async fn reply(&mut self) -> Answer {
        (&mut self.answer).await.unwrap_or_else(|_| Err("the desk process has ended. Restart the server".to_owned()))
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        locked(&self.desk.waiting).remove(&self.nonce);
        self.desk.send(&ToDesk::Close { nonce: std::mem::take(&mut self.nonce), outcome: self.outcome.to_owned() });
    }
}

/// What the desk needs to serve the bot in `settings`.
pub(crate) fn bot(store: &Store, settings: &Settings) -> Result<Bot> {
    let (telegram, network) =
        (settings.approval.telegram.as_ref().context("Telegram is not configured")?, &settings.network);
    let origin = Origin::of(telegram.url()).map_err(anyhow::Error::msg)?;
    let proxy = match (network.proxy_for(&origin), &network.proxy_auth) {
        (Some(url), Some(login)) => {
            let password = store.secret(&login.secret)?;
            let host = url.split_once("://").map_or(url, |(_, host)| host);
            Some(format!("http://{}:{}@{host}", url_encoded(&login.username), url_encoded(password.expose_secret())))
        }
        (url, _) => url.map(str::to_owned),
    };
    Ok(Bot {
        settings: telegram.clone(),
        token: Zeroizing::new(store.secret(&telegram.bot_token_secret)?.expose_secret().trim().to_owned()),
        proxy: proxy.map(Zeroizing::new),
        extra_roots: network.ca_certificates.clone(),
    })
}
