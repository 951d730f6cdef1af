//! Reading what the vault passes on from the server.

use std::sync::Arc;

use client::{Event, Exchange};
use protocol::json::{Json, members};
use protocol::mcp::{Ending, FromServer, McpMessage};
use protocol::message::Payload;
use protocol::text::{clip, visible};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::message::{self, METHOD_NOT_FOUND, Message, ResponseBody, member};
use super::relay::Relay;
use super::requests::RequestEvent;
use super::server_requests;
use super::tools::{self, LIST_CHANGED};

/// A server floods if it sends this many more unsolicited messages than `UNSOLICITED_PER_SECOND` allows.
const MOST_UNSOLICITED: f64 = 10_000.0;
const UNSOLICITED_PER_SECOND: f64 = 500.0;
const MOST_SERVER_REQUESTS: usize = 64;
/// Some servers log to their standard output. This many such lines are repeated on our standard error.
const MOST_STRAY_LINES: usize = 100;

struct Server {
    relay: Arc<Relay>,
    allowance: f64,
    counted_at: Instant,
    stray_lines: usize,
}

/// Handles all that the server sends, until the vault ends.
pub async fn read_all(relay: Arc<Relay>, mut long_exchange: Exchange) {
    let mut server =
        Server { relay: relay.clone(), allowance: MOST_UNSOLICITED, counted_at: Instant::now(), stray_lines: 0 };
    while let Some(Event::Payload(Payload::Message(message))) = long_exchange.next().await {
        let Ok(event) = serde_json::from_str(message.get()) else { break };
        drop(message);
        if relay.requests.closed().is_none() {
            server.handle(event).await;
            relay.wait_for_the_client().await;
        }
    }
    log::error!("the vault has ended, so this session ends too");
    relay.requests.close(Ending::ServerEnded);
}

impl Server {
    async fn handle(&mut self, event: FromServer) {
        let requests = &self.relay.requests;
        match event {
            FromServer::Message(batch) if batch.get().starts_with('[') => {
                for item in members(batch.get()) {
                    self.read(item.value).await;
                }
            }
            FromServer::Message(message) => self.read(message.get()).await,
            FromServer::Text(line) => self.read(&line).await,
            FromServer::TooLong { head, tail } => self.drop_long_message(&head, &tail),
            // The dropped message could be the response to any open request.
            FromServer::Withheld => requests.end_all(Ending::Withheld),
            FromServer::ListTools { id } => drop(tokio::spawn(tools::list_for_the_vault(self.relay.clone(), id))),
            FromServer::NoMore { id } => drop(requests.end(&id, RequestEvent::Ended(Ending::Unanswered))),
            FromServer::SessionEnded => {
                self.relay.session().must_reinitialize = true;
                self.relay.note_changed_tools();
            }
            // The owner has removed or denied the server. Each further request gets a refusal that says so.
            FromServer::Ended if self.relay.is_removed_or_denied() => requests.end_all(Ending::ServerEnded),
            FromServer::Ended => requests.close(Ending::ServerEnded),
        }
    }

    async fn read(&mut self, text: &str) {
        match Message::parse(text.as_bytes()) {
            Some(Message::Response { id, response }) => {
                if self.relay.requests.end(&id, RequestEvent::Response(response)) {
                    return;
                }
            }
            Some(Message::Request { id, method, params }) => self.forward_request(id, method, params).await,
            Some(Message::Notification { method, params }) => self.forward_notification(method, params).await,
            None => self.note_stray_line(text),
        }
        self.count_unsolicited();
    }

    async fn forward_request(&self, id: String, method: String, params: Option<Box<RawValue>>) {
        let relay = self.relay.clone();
        if relay.session().server_requests.len() >= MOST_SERVER_REQUESTS {
            return self.close_for_flooding();
        }
        if relay.session().server_requests.insert(id.clone(), method.clone()).is_some() {
            return;
        }
        let Err(problem) = server_requests::check_request(&relay, &method) else {
            return relay.send_to_client(&Message::Request { id, method, params }).await;
        };
        log::warn!("{problem}");
        // In a task, so that a server which takes no more input does not hold up the reading of its output.
        tokio::spawn(async move {
            let ResponseBody { is_error, value } = ResponseBody::error(METHOD_NOT_FOUND, &problem);
            let _ = relay.send(&relay.call_of(McpMessage::Response { id: id.clone(), is_error, value })).await;
            relay.session().server_requests.remove(&id);
        });
    }

    async fn forward_notification(&self, method: String, params: Option<Box<RawValue>>) {
        let param = |key| {
            let params = Json::parse(params.as_ref()?.get())?;
            member(params.text(), &[key]).map(str::to_owned)
        };
        match method.as_str() {
            LIST_CHANGED => self.relay.note_changed_tools(),
            "notifications/progress" => {
                if let Some(token) = param("progressToken") {
                    self.relay.requests.note_progress(&token);
                }
            }
            "notifications/cancelled" => {
                if let Some(id) = param("requestId") {
                    self.relay.session().server_requests.remove(&id);
                }
            }
            _ if !method.starts_with("notifications/") => return,
            _ => {}
        }
        self.relay.send_to_client(&Message::Notification { method, params }).await;
    }

    fn drop_long_message(&mut self, head: &str, tail: &str) {
        let place_of = |key| head.find(key).unwrap_or(usize::MAX);
        let is_response = place_of("\"result\"").min(place_of("\"error\"")) < place_of("\"params\"");
        match message::id_in_broken(head.as_bytes(), tail.as_bytes()) {
            _ if !is_response => log::warn!("the server sent a message of over 16 MiB unasked, which was dropped"),
            Some(id) => drop(self.relay.requests.end(&id, RequestEvent::Ended(Ending::TooLong))),
            // The dropped message could be the response to any open request.
            None => self.relay.requests.end_all(Ending::TooLong),
        }
    }

    fn note_stray_line(&mut self, line: &str) {
        let id = message::id_in_broken(line.as_bytes(), line.as_bytes()).filter(|_| line.contains("\"jsonrpc\""));
        if id.is_some_and(|id| self.relay.requests.end(&id, RequestEvent::Ended(Ending::Unreadable))) || line.is_empty()
        {
            return;
        }
        self.stray_lines += 1;
        // Of a remote server's lines, only JSON-RPC is worth repeating, such as an error with no id.
        let is_worth_logging = line.contains("\"jsonrpc\"") || self.relay.rules_say(|rules| !rules.is_remote);
        if self.stray_lines <= MOST_STRAY_LINES && is_worth_logging {
            log::warn!("the server wrote a line that is no JSON-RPC message: {}", visible(&clip(line, 500)));
        }
    }

    fn count_unsolicited(&mut self) {
        let seconds = std::mem::replace(&mut self.counted_at, Instant::now()).elapsed().as_secs_f64();
        self.allowance = (self.allowance + seconds * UNSOLICITED_PER_SECOND).min(MOST_UNSOLICITED) - 1.0;
        if self.allowance < 0.0 {
            self.close_for_flooding();
        }
    }

    fn close_for_flooding(&self) {
        log::error!("{}", Ending::Flooded.cause());
        self.relay.requests.close(Ending::Flooded);
    }
}
