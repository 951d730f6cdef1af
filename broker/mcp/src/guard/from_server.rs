//! Reading what the vault passes on from the server.

use std::sync::Arc;

use client::{Event, Exchange};
use protocol::json::{Json, members};
use protocol::mcp::{Ending, FromServer, McpMessage};
use protocol::message::Payload;
use protocol::text::{clip, visible};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::asking;
use super::message::{self, Answer, METHOD_NOT_FOUND, Message, member};
use super::relay::Relay;
use super::requests::News;
use super::tools::{self, LIST_CHANGED};

/// A server floods if it sends this many more messages unasked than `UNASKED_PER_SECOND` allows.
const MOST_UNASKED: f64 = 10_000.0;
const UNASKED_PER_SECOND: f64 = 500.0;
const MOST_OPEN_QUESTIONS: usize = 64;
/// Some servers log to their standard output. This many such lines are repeated on our standard error.
const MOST_STRAY_LINES: usize = 100;

struct Server {
    relay: Arc<Relay>,
    allowance: f64,
    counted_at: Instant,
    stray_lines: usize,
}

/// Until the vault ends.
pub async fn read_all(relay: Arc<Relay>, mut long_exchange: Exchange) {
    let mut server =
        Server { relay: relay.clone(), allowance: MOST_UNASKED, counted_at: Instant::now(), stray_lines: 0 };
    while let Some(Event::Payload(Payload::Message(message))) = long_exchange.next().await {
        let Ok(event) = serde_json::from_str(message.get()) else { break };
        drop(message);
        if relay.requests.cut_off().is_none() {
            server.take(event).await;
            relay.wait_for_the_client().await;
        }
    }
    log::error!("the vault has ended, so this session ends too");
    relay.requests.end_for_good(Ending::ServerEnded);
}

impl Server {
    async fn take(&mut self, said: FromServer) {
        let requests = &self.relay.requests;
        match said {
            FromServer::Message(batch) if batch.get().starts_with('[') => {
                for item in members(batch.get()) {
                    self.read(item.value).await;
                }
            }
            FromServer::Message(message) => self.read(message.get()).await,
            FromServer::Text(line) => self.read(&line).await,
            FromServer::TooLong { head, tail } => self.drop_long_message(&head, &tail),
            // It could be the answer to any of them.
            FromServer::Withheld => requests.end_all(Ending::Withheld),
            FromServer::ListTools { id } => drop(tokio::spawn(tools::list_for_the_vault(self.relay.clone(), id))),
            FromServer::NoMore { id } => drop(requests.end(&id, News::Ended(Ending::Unanswered))),
            FromServer::SessionEnded => {
                self.relay.session().must_greet_again = true;
                self.relay.note_changed_tools();
            }
            // The owner has had it ended. Each further request is refused in words that say so.
            FromServer::Ended if self.relay.is_taken_away() => requests.end_all(Ending::ServerEnded),
            FromServer::Ended => requests.end_for_good(Ending::ServerEnded),
        }
    }

    async fn read(&mut self, text: &str) {
        match Message::parse(text.as_bytes()) {
            Some(Message::Response { id, answer }) => {
                if self.relay.requests.end(&id, News::Answer(answer)) {
                    return;
                }
            }
            Some(Message::Request { id, method, params }) => self.ask_client(id, method, params).await,
            Some(Message::Notification { method, params }) => self.notify_client(method, params).await,
            None => self.note_stray_line(text),
        }
        self.count_unasked();
    }

    async fn ask_client(&self, id: String, method: String, params: Option<Box<RawValue>>) {
        let relay = self.relay.clone();
        if relay.session().asked.len() >= MOST_OPEN_QUESTIONS {
            return self.cut_off();
        }
        if relay.session().asked.insert(id.clone(), method.clone()).is_some() {
            return;
        }
        let Err(problem) = asking::check_request(&relay, &method) else {
            return relay.tell_client(&Message::Request { id, method, params }).await;
        };
        log::warn!("{problem}");
        // In a task, so that a server which takes no more input does not hold up the reading of its output.
        tokio::spawn(async move {
            let Answer { is_error, value } = Answer::error(METHOD_NOT_FOUND, &problem);
            let _ = relay.send(&relay.call_of(McpMessage::Response { id: id.clone(), is_error, value })).await;
            relay.session().asked.remove(&id);
        });
    }

    async fn notify_client(&self, method: String, params: Option<Box<RawValue>>) {
        let param = |key| {
            let params = Json::parse(params.as_ref()?.get())?;
            member(params.text(), &[key]).map(str::to_owned)
        };
        match method.as_str() {
            LIST_CHANGED => self.relay.note_changed_tools(),
            "notifications/progress" => {
                param("progressToken").iter().for_each(|token| self.relay.requests.note_progress(token))
            }
            "notifications/cancelled" => drop(param("requestId").map(|id| self.relay.session().asked.remove(&id))),
            _ if !method.starts_with("notifications/") => return,
            _ => {}
        }
        self.relay.tell_client(&Message::Notification { method, params }).await;
    }

    fn drop_long_message(&mut self, head: &str, tail: &str) {
        let place_of = |key| head.find(key).unwrap_or(usize::MAX);
        let is_answer = place_of("\"result\"").min(place_of("\"error\"")) < place_of("\"params\"");
        match message::id_in_broken(head.as_bytes(), tail.as_bytes()) {
            _ if !is_answer => log::warn!("the server sent a message of over 16 MiB unasked, which was dropped"),
            Some(id) => drop(self.relay.requests.end(&id, News::Ended(Ending::TooLong))),
            // It could be the answer to any of them.
            None => self.relay.requests.end_all(Ending::TooLong),
        }
    }

    fn note_stray_line(&mut self, line: &str) {
        let id = message::id_in_broken(line.as_bytes(), line.as_bytes()).filter(|_| line.contains("\"jsonrpc\""));
        if id.is_some_and(|id| self.relay.requests.end(&id, News::Ended(Ending::Unreadable))) || line.is_empty() {
            return;
        }
        self.stray_lines += 1;
        // From a remote server, only the likes of an error with no id are worth repeating.
        let is_telling = line.contains("\"jsonrpc\"") || self.relay.rules_say(|rules| !rules.is_remote);
        if self.stray_lines <= MOST_STRAY_LINES && is_telling {
            log::warn!("the server wrote a line that is no JSON-RPC message: {}", visible(&clip(line, 500)));
        }
    }

    fn count_unasked(&mut self) {
        let seconds = std::mem::replace(&mut self.counted_at, Instant::now()).elapsed().as_secs_f64();
        self.allowance = (self.allowance + seconds * UNASKED_PER_SECOND).min(MOST_UNASKED) - 1.0;
        if self.allowance < 0.0 {
            self.cut_off();
        }
    }

    fn cut_off(&self) {
        log::error!("{}", Ending::Flooded.cause());
        self.relay.requests.end_for_good(Ending::Flooded);
    }
}
