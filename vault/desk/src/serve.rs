//! The desk's process: it reads the vault's messages, and starts a task for each.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use channel::{Receiver, Sender};
use protocol::desk::{Answer, Bot, FromDesk, LocalPath, Surface, Task, ToDesk};
use sandbox::descriptors;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;

use super::files::{self, Download};
use super::question::{Question, TaskHandle};
use super::setup::Setup;
use super::telegram::Telegram;
use super::{command, desktop};

/// How long closing the last prompts may take.
const FAREWELL: Duration = Duration::from_millis(900);
const ONLY_FILES: &str = "the service asked for more than a file";

/// Or why there is none.
type MaybeBot = Result<Arc<Telegram>, String>;

struct Desk {
    setup: Setup,
    vault: Sender<FromDesk>,
    descriptors: UnixStream,
    bot: MaybeBot,
    /// At most one task, which polls the bot.
    polling: JoinSet<()>,
    tasks: JoinSet<()>,
    /// By the tasks' nonces.
    closers: HashMap<String, Arc<SetOnce<String>>>,
    downloads: HashMap<String, Download>,
}

pub fn serve(setup: Setup, socket: UnixStream) -> Result<()> {
    sandbox::harden()?;
    let descriptors = descriptors::receive(&socket)?.into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let (vault, messages) = channel::open(socket)?;
        Desk::new(setup, vault, descriptors).serve(messages).await
    });
    runtime.shutdown_background();
    served
}

impl Desk {
    fn new(setup: Setup, vault: Sender<FromDesk>, descriptors: UnixStream) -> Self {
        Self {
            setup,
            vault,
            descriptors,
            bot: Err("the vault has not yet read the bot's token".to_owned()),
            polling: JoinSet::new(),
            tasks: JoinSet::new(),
            closers: HashMap::new(),
            downloads: HashMap::new(),
        }
    }

    async fn serve(mut self, messages: Receiver<ToDesk>) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::select! {
            read = self.read(messages) => read?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        for closer in self.closers.values() {
            let _ = closer.set("Cancelled".to_owned());
        }
        let _ = tokio::time::timeout(FAREWELL, self.tasks.join_all()).await;
        Ok(())
    }

    async fn read(&mut self, mut messages: Receiver<ToDesk>) -> Result<()> {
        while let Some(message) = messages.receive().await? {
            while self.tasks.try_join_next().is_some() {}
            match message {
                ToDesk::UseBot(bot) => self.use_bot(bot)?,
                ToDesk::Start { nonce, task } => self.start(nonce, task)?,
                ToDesk::Close { nonce, outcome } => {
                    self.downloads.remove(&nonce);
                    if let Some(closer) = self.closers.remove(&nonce) {
                        let _ = closer.set(outcome);
                    }
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, nonce: String, task: Task) -> Result<()> {
        let closed = self.closers.entry(nonce.clone()).or_default().clone();
        let handle = TaskHandle { nonce, vault: self.vault.clone(), closed };
        let bot = self.bot.clone();
        match task {
            Task::Open(local) => handle.reply(self.open_file(&handle.nonce, local)),
            Task::FinishDownload => handle.reply(self.finish_download(&handle.nonce)),
            _ if self.setup.state.is_none() => bail!(ONLY_FILES),
            Task::Ask { surface, prompt, seconds } => {
                self.tasks.spawn(show(Question { task: handle, prompt, seconds }, surface, bot));
            }
            Task::CheckBot => {
                self.tasks.spawn(async move { handle.reply(check_bot(bot).await) });
            }
            Task::Announce { text } => {
                self.tasks.spawn(async move { handle.reply(announce(bot, &text).await) });
            }
            Task::Run(command) => {
                let (_, pipes) = descriptors::receive_with_byte(&self.descriptors)?;
                let writable = self.setup.writable.clone();
                self.tasks.spawn(async move {
                    let ended = command::run(command, &writable, pipes, &handle.closed).await;
                    handle.reply(ended.map(|()| Answer::Done));
                });
            }
        }
        Ok(())
    }

    fn open_file(&mut self, nonce: &str, local: LocalPath) -> Result<Answer> {
        let rules = (self.setup.local_rules)(local.roots)?;
        ensure!(nonce.bytes().all(|byte| byte.is_ascii_hexdigit()), "a bad nonce");
        let (file, download) = files::open_for(local.path.as_ref(), local.direction, &rules, nonce)?;
        if let Some(download) = download {
            self.downloads.insert(nonce.to_owned(), download);
        }
        descriptors::send_with_byte(&self.descriptors, 0, &[file.into()])?;
        Ok(Answer::Opened)
    }

    fn finish_download(&mut self, nonce: &str) -> Result<Answer> {
        let download = self.downloads.remove(nonce).context("it is no longer open");
        download.and_then(Download::keep).context("cannot finish the local file")?;
        Ok(Answer::Done)
    }

    fn use_bot(&mut self, bot: Result<Bot, String>) -> Result<()> {
        let state = self.setup.state.clone().context(ONLY_FILES)?;
        if matches!((&self.bot, &bot), (Ok(old), Ok(new)) if old.serves(new)) {
            return Ok(());
        }
        self.bot = bot.and_then(|bot| Telegram::new(state, bot).map(Arc::new).map_err(|error| format!("{error:#}")));
        self.polling = JoinSet::new();
        if let Ok(bot) = &self.bot {
            self.polling.spawn(bot.clone().poll());
        }
        Ok(())
    }
}

async fn show(question: Question, surface: Surface, bot: MaybeBot) {
    if let Err(error) = try_to_show(&question, surface, bot).await {
        question.task.reply(Err(error));
    }
}

async fn try_to_show(question: &Question, surface: Surface, bot: MaybeBot) -> Result<()> {
    let Surface::Telegram { desktop_fallback } = surface else { return desktop::ask(question).await };
    let shown = match bot {
        Ok(bot) => bot.ask(question).await,
        Err(problem) => Err(anyhow!(problem)),
    };
    match shown {
        Err(first) if desktop_fallback && !question.task.closed.initialized() => {
            desktop::ask(question).await.map_err(|second| anyhow!("{first:#}; and {second:#}"))
        }
        shown => shown,
    }
}

async fn check_bot(bot: MaybeBot) -> Result<Answer> {
    let has_webhook = bot.map_err(anyhow::Error::msg)?.has_webhook().await?;
    Ok(if has_webhook { Answer::BotHasWebhook } else { Answer::Done })
}

async fn announce(bot: MaybeBot, text: &str) -> Result<Answer> {
    bot.map_err(anyhow::Error::msg)?.announce(text).await?;
    Ok(Answer::Done)
}
