//! The vault's end of the socket to its desk.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::config::{Origin, Settings};
use protocol::desk::{Bot, Choice, FromDesk, Surface, ToDesk};
use protocol::prompt::Prompt;
use sandbox::channel::{Receiver, Sender};
use secrecy::ExposeSecret;
use tokio::sync::{SetOnce, oneshot};
use zeroize::Zeroizing;

use crate::home::Home;
use crate::locked;
use crate::store::Store;

type Answer = Result<Choice, String>;

pub(crate) struct Desk {
    sender: Mutex<Option<Sender<ToDesk>>>,
    waiting: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
    gone: SetOnce<()>,
}

/// A prompt on the desk. Dropping it closes the prompt, which then shows `outcome`.
pub(crate) struct Shown<'a> {
    desk: &'a Desk,
    nonce: String,
    answer: oneshot::Receiver<Answer>,
    pub outcome: &'static str,
}

impl Desk {
    /// Starts the desk's process. It ends when this socket closes.
    pub fn spawn(home: &Home) -> Result<UnixStream> {
        Ok(sandbox::spawn::peer(&["--config-dir".into(), home.dir().into(), "__desk".into()])?.1)
    }

    pub fn connect(socket: UnixStream) -> Result<Arc<Self>> {
        let (sender, receiver) = sandbox::channel::open(socket)?;
        let desk = Arc::new(Self { sender: Mutex::new(Some(sender)), waiting: Mutex::default(), gone: SetOnce::new() });
        tokio::spawn(desk.clone().listen(receiver));
        Ok(desk)
    }

    async fn listen(self: Arc<Self>, mut receiver: Receiver<FromDesk>) {
        while let Ok(Some(FromDesk::Answer { nonce, answer })) = receiver.receive().await {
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
        let nonce = hex::encode(crate::random::<16>());
        self.request(&nonce, &ToDesk::Announce { nonce: nonce.clone(), text: text.to_owned() }).answer().await.map(drop)
    }

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    /// Gives the desk a moment to close its prompts.
    pub async fn dismiss(&self) {
        locked(&self.sender).take();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.gone()).await;
    }

    fn request(&self, nonce: &str, message: &ToDesk) -> Shown<'_> {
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
    pub async fn answer(&mut self) -> Answer {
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
            let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
            let host = url.split_once("://").map_or(url, |(_, host)| host);
            Some(format!("http://{}:{}@{host}", encode(&login.username), encode(password.expose_secret())))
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
