//! Asking the owner about a closed host. Connections that wait together share one question, whose answer holds for the run.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use plan::hosts::{Host, Zone, flag_for};
use protocol::failure::Code;
use protocol::message::Progress;
use protocol::sandbox_call::{Destination, HostQuestion, SandboxCall};
use tokio::sync::{Semaphore, SetOnce, watch};

use super::addresses::Candidate;
use crate::exec::run_log::RunLog;

/// Fewer than the vault allows, so that a port scan leaves room for the prompts of calls.
const MOST_PROMPTS: usize = 2;
/// With those that wait for their turn.
const MOST_UNANSWERED: usize = 8;
const MOST_QUESTIONS_A_RUN: usize = 200;
/// A program that retries must not bring an unanswered prompt back at once.
const PAUSE_AFTER_NO_ANSWER: Duration = Duration::from_secs(30);
const TOO_MANY: &str = "too many other hosts have been asked about";

/// What a connection needs the owner's yes for. All its candidates are in one zone.
pub struct Closed {
    pub host: Host,
    pub port: u16,
    pub candidates: Vec<Candidate>,
    pub reason: &'static str,
    pub flag: String,
}

pub struct Questions {
    log: RunLog,
    asked: Mutex<Asked>,
    prompts: Semaphore,
    /// Set once a prompt has turned out to wait for `mcp-warden approve`.
    is_on_terminal: SetOnce<()>,
}

#[derive(Default)]
struct Asked {
    answers: HashMap<Subject, watch::Receiver<Answer>>,
    count: usize,
}

/// What an answer is about: an address wherever one is known, so that a name cannot take a yes to another address.
#[derive(PartialEq, Eq, Hash)]
struct Subject {
    host: Host,
    port: u16,
    /// A yes to an unlisted name is no yes to where it leads.
    is_public: bool,
}

#[derive(Clone)]
enum Answer {
    Yes,
    Waiting,
    /// The prompt is open, and the owner may not know of it. So no connection waits.
    WaitingOnTerminal,
    /// `until` is `None` for the owner's own no.
    No {
        reason: String,
        until: Option<Instant>,
    },
}

impl Closed {
    /// There must be a candidate. A prompt gives one reason, so it covers only those in the zone of the first.
    pub fn new(host: Host, port: u16, mut candidates: Vec<Candidate>) -> Self {
        let Candidate { address, zone } = candidates[0];
        candidates.retain(|candidate| candidate.zone == zone);
        Self { flag: flag_for(&host, port, address, zone), reason: zone.reason(), host, port, candidates }
    }

    pub fn destination(&self) -> Destination {
        Destination { host: self.host.to_string(), port: self.port }
    }

    fn subject(&self, candidate: &Candidate) -> Subject {
        let host = match candidate.address {
            // Programs try both of localhost's addresses, one after the other.
            Some(address) if address == Ipv6Addr::LOCALHOST => Host::Address(Ipv4Addr::LOCALHOST.into()),
            Some(address) => Host::Address(address),
            None => self.host.clone(),
        };
        Subject { host, port: self.port, is_public: candidate.zone == Zone::Public }
    }
}

impl Questions {
    pub fn new(log: RunLog) -> Self {
        Self { log, asked: Mutex::default(), prompts: Semaphore::new(MOST_PROMPTS), is_on_terminal: SetOnce::new() }
    }

    /// Gives the candidates that the owner has said yes to, or else a clause that says why there are none.
    pub async fn ask(self: &Arc<Self>, closed: &Closed) -> Result<Vec<Candidate>, String> {
        let mut question = self.find_or_start(closed)?;
        let answer = question.wait_for(|answer| !matches!(answer, Answer::Waiting)).await.map(|answer| answer.clone());
        match answer {
            Ok(Answer::Yes) => {}
            Ok(Answer::No { reason, .. }) => return Err(reason),
            _ => return Err("the owner has yet to answer `mcp-warden approve` in another terminal".to_owned()),
        }
        // A yes does not outlive the lock.
        self.log.call(SandboxCall::CheckLock, drop).await.map_err(|failure| failure.reason)?;
        let asked = self.asked();
        let is_approved = |candidate: &&Candidate| {
            asked.answers.get(&closed.subject(candidate)).is_some_and(|answer| matches!(*answer.borrow(), Answer::Yes))
        };
        Ok(closed.candidates.iter().filter(is_approved).copied().collect())
    }

    /// The most hopeful question about any of the candidates. A new one is started only if there is none at all.
    fn find_or_start(self: &Arc<Self>, closed: &Closed) -> Result<watch::Receiver<Answer>, String> {
        let mut asked = self.asked();
        asked.answers.retain(|_, answer| !answer.borrow().has_expired());
        let earlier = closed.candidates.iter().filter_map(|candidate| asked.answers.get(&closed.subject(candidate)));
        if let Some(question) = earlier.min_by_key(|answer| answer.borrow().rank()) {
            return Ok(question.clone());
        }
        // Each question's task holds a reference to this value, as `Hosts` does.
        if asked.count == MOST_QUESTIONS_A_RUN || Arc::strong_count(self) > MOST_UNANSWERED {
            return Err(TOO_MANY.to_owned());
        }
        asked.count += 1;
        let (answer, question) = watch::channel(Answer::Waiting);
        asked.answers.extend(closed.candidates.iter().map(|candidate| (closed.subject(candidate), question.clone())));
        let prompt = HostQuestion {
            to: closed.destination(),
            addresses: closed.candidates.iter().filter_map(|candidate| candidate.address).collect(),
            reason: closed.reason.to_owned(),
            flag: closed.flag.clone(),
            directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        };
        // On a task of its own, so that the prompt stays open for the next attempt of a program that gives up.
        tokio::spawn(self.clone().put_to_owner(prompt, answer));
        Ok(question)
    }

    async fn put_to_owner(self: Arc<Self>, question: HostQuestion, answer: watch::Sender<Answer>) {
        let _prompt = tokio::select! {
            biased;
            permit = self.prompts.acquire() => permit,
            _ = self.is_on_terminal.wait() => {
                answer.send_replace(Answer::none_for(Duration::ZERO, TOO_MANY.to_owned()));
                self.asked().count -= 1;
                return;
            }
        };
        let report = |progress| {
            if let Progress::WaitingForOwner { on_terminal: true, .. } = progress {
                answer.send_replace(Answer::WaitingOnTerminal);
                let _ = self.is_on_terminal.set(());
            }
        };
        let outcome = self.log.call(SandboxCall::Ask(question), report).await;
        answer.send_replace(match outcome {
            Ok(()) => Answer::Yes,
            Err(failure) if failure.code == Code::Denied => {
                Answer::No { reason: "the owner said no".to_owned(), until: None }
            }
            Err(failure) => Answer::none_for(PAUSE_AFTER_NO_ANSWER, failure.reason),
        });
    }

    fn asked(&self) -> MutexGuard<'_, Asked> {
        self.asked.lock().expect("a panic ends the process")
    }
}

impl Answer {
    fn none_for(pause: Duration, reason: String) -> Self {
        Self::No { reason, until: Some(Instant::now() + pause) }
    }

    fn has_expired(&self) -> bool {
        matches!(self, Self::No { until: Some(until), .. } if *until <= Instant::now())
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Yes => 0,
            Self::Waiting | Self::WaitingOnTerminal => 1,
            Self::No { .. } => 2,
        }
    }
}
