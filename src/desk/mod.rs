//! The desk: the vault's helper for whatever needs the user's desktop or files. It decides nothing.

mod command;
mod dialog;
pub mod files;
#[cfg(target_os = "linux")]
mod notification;
mod telegram;

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use protocol::desk::{Choice, FromDesk, Surface, ToDesk};
use protocol::operation::Direction;
use protocol::policy::LocalRules;
use protocol::prompt::Prompt;
use sandbox::channel::{Receiver, Sender};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use vault::home::Home;

use self::telegram::Telegram;

/// How long closing the last prompts may take.
const FAREWELL: Duration = Duration::from_millis(900);

/// One prompt, from the vault's `Ask` to its `Close`.
struct Question {
    nonce: String,
    prompt: Prompt,
    seconds: u64,
    vault: Sender<FromDesk>,
    outcome: SetOnce<String>,
}

struct Desk {
    /// `None` for the desk of a service's caller, which only opens files.
    home: Option<Home>,
    vault: Sender<FromDesk>,
    bot: Result<Arc<Telegram>, String>,
    /// At most one task, which polls the bot.
    polling: JoinSet<()>,
    open: HashMap<String, Arc<Question>>,
    tasks: JoinSet<()>,
    descriptors: UnixStream,
    downloads: HashMap<String, files::Download>,
}

pub fn serve(home: Option<Home>, socket: UnixStream) -> Result<()> {
    sandbox::harden()?;
    let descriptors = sandbox::descriptors::receive(&socket)?.into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let (vault, messages) = sandbox::channel::open(socket)?;
        let bot = Err("the vault has not yet read the bot's token".to_owned());
        let mut desk = Desk {
            home,
            vault,
            bot,
            polling: JoinSet::new(),
            open: HashMap::new(),
            tasks: JoinSet::new(),
            descriptors,
            downloads: HashMap::new(),
        };
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            served = desk.serve(messages) => served?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        desk.open.values().for_each(|question| drop(question.outcome.set("Cancelled".to_owned())));
        let _ = tokio::time::timeout(FAREWELL, desk.tasks.join_all()).await;
        Ok(())
    });
    runtime.shutdown_background();
    served
}

/// Whether a prompt could be shown on a desktop now.
pub fn has_desktop() -> bool {
    #[cfg(target_os = "linux")]
    if tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .is_ok_and(|runtime| runtime.block_on(notification::Service::find()).is_ok())
    {
        return true;
    }
    dialog::Dialog::find().is_some()
}

impl Desk {
    async fn serve(&mut self, mut messages: Receiver<ToDesk>) -> Result<()> {
        while let Some(message) = messages.receive().await? {
            while self.tasks.try_join_next().is_some() {}
            match message {
                ToDesk::Ask { .. }
                | ToDesk::Run { .. }
                | ToDesk::UseBot(_)
                | ToDesk::Announce { .. }
                | ToDesk::CheckBot { .. }
                    if self.home.is_none() =>
                {
                    anyhow::bail!("the service asked for more than a file");
                }
                ToDesk::Run { nonce, command } => {
                    let (_, pipes) = sandbox::descriptors::receive_with_byte(&self.descriptors)?;
                    let question = self.begin(nonce, Prompt::new("a secret's command"), command.seconds);
                    self.tasks.spawn(async move {
                        let ended = command::run(command, pipes, &question.outcome).await;
                        question.reply(ended.map(|()| Choice::Approve).map_err(|error| format!("{error:#}")));
                    });
                }
                ToDesk::UseBot(bot) => self.use_bot(bot),
                ToDesk::Announce { nonce, text } => {
                    let (bot, vault) = (self.bot.clone(), self.vault.clone());
                    self.tasks.spawn(async move {
                        let sent = async { bot?.announce(&text).await.map_err(|error| format!("{error:#}")) };
                        let _ = vault.send(&FromDesk::Answer { nonce, answer: sent.await.map(|()| Choice::Approve) });
                    });
                }
                ToDesk::CheckBot { nonce } => {
                    let (bot, vault) = (self.bot.clone(), self.vault.clone());
                    self.tasks.spawn(async move {
                        let has_webhook = async { bot?.has_webhook().await.map_err(|error| format!("{error:#}")) };
                        let answer = has_webhook.await.map(|has| if has { Choice::Deny } else { Choice::Approve });
                        let _ = vault.send(&FromDesk::Answer { nonce, answer });
                    });
                }
                ToDesk::Ask { nonce, surface, prompt, seconds } => {
                    let question = self.begin(nonce, prompt, seconds);
                    self.tasks.spawn(question.show(surface, self.bot.clone()));
                }
                ToDesk::Open { nonce, path, direction, roots } => {
                    let reply = match self.open_file(&nonce, path.as_ref(), direction, roots) {
                        Ok(()) => FromDesk::Opened { nonce },
                        Err(error) => FromDesk::Answer { nonce, answer: Err(format!("{error:#}")) },
                    };
                    self.vault.send(&reply)?;
                }
                ToDesk::Keep { nonce } => {
                    let kept = self
                        .downloads
                        .remove(&nonce)
                        .map_or(Err(anyhow!("it is no longer open")), files::Download::keep);
                    let answer = kept
                        .map(|()| Choice::Approve)
                        .map_err(|error| format!("cannot finish the local file: {error:#}"));
                    self.vault.send(&FromDesk::Answer { nonce, answer })?;
                }
                ToDesk::Close { nonce, outcome } => {
                    self.downloads.remove(&nonce);
                    let _ = self.open.remove(&nonce).map(|question| question.outcome.set(outcome));
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, nonce: String, prompt: Prompt, seconds: u64) -> Arc<Question> {
        let question = Arc::new(Question {
            nonce: nonce.clone(),
            prompt,
            seconds,
            vault: self.vault.clone(),
            outcome: SetOnce::new(),
        });
        self.open.insert(nonce, question.clone());
        question
    }

    fn open_file(&mut self, nonce: &str, path: &Path, direction: Direction, roots: Vec<String>) -> Result<()> {
        // What is guarded is never taken from the vault.
        let mut rules = LocalRules { roots, ..LocalRules::default() };
        vault::catalog::place(&mut rules, self.home.as_ref())?;
        anyhow::ensure!(nonce.bytes().all(|byte| byte.is_ascii_hexdigit()), "a bad nonce");
        let (file, download) = files::open_for(path, direction, &rules, nonce)?;
        self.downloads.extend(download.map(|download| (nonce.to_owned(), download)));
        Ok(sandbox::descriptors::send_with_byte(&self.descriptors, 0, &[file.into()])?)
    }

    fn use_bot(&mut self, bot: Result<protocol::desk::Bot, String>) {
        let Some(home) = &self.home else { return };
        if matches!((&self.bot, &bot), (Ok(old), Ok(new)) if old.serves(new)) {
            return;
        }
        self.bot = bot.and_then(|bot| Telegram::new(home, bot).map(Arc::new).map_err(|error| format!("{error:#}")));
        self.polling = self.bot.iter().map(|bot| bot.clone().poll()).collect();
    }
}

impl Question {
    async fn show(self: Arc<Self>, surface: Surface, bot: Result<Arc<Telegram>, String>) {
        let shown = match surface {
            Surface::Desktop => self.on_desktop().await,
            Surface::Telegram { desktop_fallback } => {
                match async { bot.map_err(anyhow::Error::msg)?.ask(&self).await }.await {
                    Err(error) if desktop_fallback && !self.outcome.initialized() => {
                        self.on_desktop().await.map_err(|second| anyhow!("{error:#}; and {second:#}"))
                    }
                    shown => shown,
                }
            }
        };
        if let Err(error) = shown {
            self.reply(Err(format!("{error:#}")));
        }
    }

    async fn on_desktop(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        let problem = match notification::Service::find().await {
            Ok(service) => return service.ask(self).await,
            Err(problem) => problem,
        };
        #[cfg(not(target_os = "linux"))]
        let problem = "osascript is missing";
        match dialog::Dialog::find() {
            Some(dialog) => dialog.ask(self).await,
            None => Err(anyhow!(
                "no desktop can show the prompt ({problem:#}). Log in to the desktop, and have it run a notification \
                 service with buttons or install zenity"
            )),
        }
    }

    /// Passes on what `press` gives, unless the vault closes the question first.
    async fn wait_for(&self, press: impl Future<Output = Result<Choice>>) -> Result<()> {
        tokio::select! {
            choice = press => self.reply(Ok(choice?)),
            _ = self.outcome.wait() => {}
        }
        Ok(())
    }

    fn reply(&self, answer: Result<Choice, String>) {
        let answer = answer.map_err(|problem| protocol::text::clip(&problem, 1000));
        let _ = self.vault.send(&FromDesk::Answer { nonce: self.nonce.clone(), answer });
    }
}
