//! What the broker's tasks share, and how one message gets to the server through the vault.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use client::{Event, Exchange, Vault};
use policy::{Allow, Approval, EntryId, McpRules};
use protocol::failure::Failure;
use protocol::json::Json;
use protocol::limits::BYTES_IN_FLIGHT;
use protocol::mcp::{Ending, McpCall, McpMessage, Params};
use protocol::message::Reply;
use protocol::operation::{Action, Operation};
use protocol::pins::Observed;
use protocol::verdict::{Origin, Verdict};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep_until};

use super::message::{Message, ResponseBody, raw};
use super::requests::{RequestEvent, Requests};
use super::tool_list::ToolList;
use crate::stdio::Output;

/// The start of the ids of our own requests, as JSON.
pub const OWN_IDS: &str = "\"mcp-warden-";
/// Methods that have no time limit, because their response comes only when something else has happened.
pub const UNTIMED: [&str; 2] = ["subscriptions/listen", "tasks/result"];
pub const SAMPLING: &str = "sampling/createMessage";
pub const ELICITATION: &str = "elicitation/create";
/// How often the vault reports that it still waits for the owner.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(4);
const SMALL_REQUEST_BYTES: usize = 32 << 10;
/// What large requests may take together. The rest is for small requests, a client's response and a list of tools.
const LARGE_REQUESTS_BYTES: usize = BYTES_IN_FLIGHT / 3;
const VAULT_ENDED: &str =
    "the vault has ended, so the call may or may not have been sent. Restart this server in the client";

pub struct Relay {
    /// The name of the server's rules.
    entry: EntryId,
    pub vault: Arc<Vault>,
    /// The id of the long exchange with the server.
    long_exchange: u64,
    pub requests: Requests,
    /// How often the server has said that its tools have changed.
    pub tool_changes: watch::Sender<u64>,
    /// Held while the server's tools are being listed.
    pub tools: tokio::sync::Mutex<Option<ToolList>>,
    /// Held while a remote session is being begun anew.
    pub reinitializing: tokio::sync::Mutex<()>,
    /// A permit for each byte of the large requests in flight.
    large_request_bytes: Semaphore,
    output: Output,
    session: Mutex<Session>,
}

/// The state of the MCP session between the client and the server.
#[derive(Default)]
pub struct Session {
    pub client: String,
    pub version: Option<String>,
    /// The client's `initialize`, for a remote server that forgets its session.
    pub initialize_params: Option<Params>,
    pub must_reinitialize: bool,
    pub must_listen_again: bool,
    pub is_initialized: bool,
    /// The id of the client's `subscriptions/listen`, if that asks for changes of the tools.
    pub subscription: Option<String>,
    /// The server's own requests that have no answer yet: their methods, by their ids.
    pub server_requests: HashMap<String, String>,
    own_requests: u64,
}

impl Relay {
    pub fn new(entry: EntryId, vault: Arc<Vault>, long_exchange: u64, output: Output) -> Self {
        Self {
            entry,
            vault,
            long_exchange,
            requests: Requests::default(),
            tool_changes: watch::Sender::new(0),
            tools: tokio::sync::Mutex::default(),
            reinitializing: tokio::sync::Mutex::default(),
            large_request_bytes: Semaphore::new(LARGE_REQUESTS_BYTES),
            output,
            session: Mutex::new(Session { client: "unknown".to_owned(), ..Session::default() }),
        }
    }

    pub fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().expect("a panic ends the process")
    }

    pub fn server(&self) -> &str {
        self.entry.name()
    }

    /// `None` once the owner has removed the server.
    fn with_rules<T>(&self, read: impl FnOnce(&McpRules, Approval) -> T) -> Option<T> {
        let offered = self.vault.offered();
        let rules = offered.rules_of(&self.entry.to_string())?;
        let Allow::Mcp(mcp) = &rules.allow else { return None };
        Some(read(mcp, rules.approval))
    }

    /// False once the owner has removed the server.
    pub fn rules_say(&self, test: impl FnOnce(&McpRules) -> bool) -> bool {
        self.with_rules(|rules, _| test(rules)) == Some(true)
    }

    /// Whether the owner has removed the server, or denied it whole.
    pub fn is_removed_or_denied(&self) -> bool {
        self.with_rules(|_, approval| approval).is_none_or(|approval| approval == Approval::Deny)
    }

    pub fn asks_the_owner(&self, tool: &str) -> bool {
        self.with_rules(|rules, usual| rules.approval_of(tool, usual)) == Some(Ok(Approval::Prompt))
    }

    pub fn note_changed_tools(&self) {
        self.tool_changes.send_modify(|count| *count += 1);
    }

    pub async fn send_to_client(&self, message: &Message) {
        self.output.write(message.line()).await;
    }

    /// Waits while the client reads nothing. The server's output is not read meanwhile, which holds the server back.
    pub async fn wait_for_the_client(&self) {
        self.output.wait_for_room().await;
    }

    pub async fn write_to_client(&self, line: Vec<u8>) {
        self.output.write(line).await;
    }

    /// The message as a call, with the revision of MCP that is in use.
    pub fn call_of(&self, message: McpMessage) -> McpCall {
        McpCall { version: self.session().version.clone(), ..McpCall::of(message) }
    }

    /// A request that the client did not make.
    pub fn own_request(&self, method: &str, params: Params) -> McpCall {
        let number = {
            let mut session = self.session();
            session.own_requests += 1;
            session.own_requests
        };
        self.call_of(McpMessage::Request {
            id: format!("{OWN_IDS}{number}\""),
            method: method.to_owned(),
            params: Some(params),
        })
    }

    /// Sends a message that gets no response.
    pub async fn send(&self, call: &McpCall) -> Result<(), Failure> {
        loop {
            if let Some(reply) = reply_to(&mut self.begin(call)).await? {
                return reply.map(drop);
            }
        }
    }

    /// Tells the vault how the server describes itself. The answer says how much of that the client may have.
    pub async fn observe(&self, observed: Observed) -> Result<Box<RawValue>, Failure> {
        let verdict = Verdict::Approved(Operation::Observe { entry: self.entry.to_string(), observed });
        let reply = self.vault.call(verdict, self.origin(None)).reply().await;
        reply.ok_or_else(|| Failure::fault(VAULT_ENDED))?
    }

    /// Sends a request, and gives the server's response once the vault has it on record.
    pub async fn request(&self, call: &McpCall) -> Result<ResponseBody, Failure> {
        let McpMessage::Request { id, .. } = &call.message else { return Err(Failure::fault("this is no request")) };
        let _room = self.room_for(call).await;
        if let Some(ending) = self.requests.closed() {
            return Err(Failure::fault(ending.cause()));
        }
        let mut request = self.requests.begin(id, call.param("_meta"));
        let limit = self.with_rules(|rules, _| rules.silence_limit).unwrap_or(PROGRESS_INTERVAL);
        let mut deadline = Instant::now() + limit;
        let mut exchange = self.begin(call);
        let outcome = loop {
            tokio::select! {
                event = exchange.next() => match event {
                    Some(Event::CaughtUp) => exchange = self.begin(call),
                    Some(Event::Progress(_)) => deadline = Instant::now() + PROGRESS_INTERVAL + limit,
                    Some(Event::Reply(reply)) => return reply.and(Err(Failure::fault(Ending::Unanswered.cause()))),
                    Some(Event::Payload(_)) | None => return Err(Failure::fault(VAULT_ENDED)),
                },
                Some(event) = request.events.recv() => match event {
                    RequestEvent::Progress => deadline = Instant::now() + limit,
                    RequestEvent::Listing(ending) => {
                        // If the exchange has ended meanwhile, its reply says why.
                        let _ = exchange.sender().send_message(&ending).await;
                        deadline = Instant::now() + limit;
                    }
                    RequestEvent::Response(response) => break Ok(response),
                    RequestEvent::Ended(ending) => break Err(ending),
                },
                () = sleep_until(deadline), if !UNTIMED.contains(&call.method()) => {
                    // A server that waits for a model, a person or a client that is not reading does not hang.
                    if !self.waits_for_a_model_or_a_person() && !self.output.is_full() {
                        break Err(Ending::TimedOut);
                    }
                    deadline = Instant::now() + limit;
                }
            }
        };
        let ending = outcome.as_ref().map_or_else(|ending| *ending, ending_of);
        let recorded = report_ending(exchange, ending).await;
        if ending == Ending::TimedOut {
            self.cancel(id).await;
        }
        recorded?;
        outcome.map_err(|ending| Failure::fault(ending.cause()))
    }

    fn waits_for_a_model_or_a_person(&self) -> bool {
        self.session().server_requests.values().any(|method| method == SAMPLING || method == ELICITATION)
    }

    /// The vault reads no frame while its calls take `BYTES_IN_FLIGHT`, not even one that would end a request.
    /// So large requests wait here. Small requests never wait, since a large request may depend on them.
    async fn room_for(&self, call: &McpCall) -> Option<SemaphorePermit<'_>> {
        let bytes: usize = call.params().iter().map(|(_, value)| value.get().len()).sum();
        if bytes <= SMALL_REQUEST_BYTES {
            return None;
        }
        self.large_request_bytes.acquire_many(bytes.min(LARGE_REQUESTS_BYTES) as u32).await.ok()
    }

    /// Cancels a request. A server that hangs may not read the cancellation either, so sending it has a time limit.
    async fn cancel(&self, id: &str) {
        let params = Some(vec![("requestId".to_owned(), raw(Json::from_edited(id.to_owned())))]);
        let call = self.call_of(McpMessage::Notification { method: "notifications/cancelled".to_owned(), params });
        let _ = tokio::time::timeout(Duration::from_secs(1), self.send(&call)).await;
    }

    fn begin(&self, call: &McpCall) -> Exchange {
        let offered = self.vault.offered();
        let verdict = offered.judge(&self.entry.to_string(), Action::Mcp(Box::new(call.clone())));
        self.vault.call(verdict, self.origin(Some(offered.version)))
    }

    fn origin(&self, judged_by: Option<u64>) -> Origin {
        Origin { client: self.session().client.clone(), judged_by, within: Some(self.long_exchange) }
    }
}

/// Tells the driver how its request ended, and waits until that is on record.
async fn report_ending(mut exchange: Exchange, ending: Ending) -> Result<(), Failure> {
    // The driver opens the window before it sends. Without that the request is unsent, and dropping it keeps it so.
    if exchange.sender().has_room() {
        let _ = exchange.sender().send_message(&ending).await;
    } else if !exchange.sender().has_ended() {
        return Err(Failure::fault(ending.cause()));
    }
    reply_to(&mut exchange).await?.ok_or_else(|| Failure::fault(ending.cause()))?.map(drop)
}

fn ending_of(response: &ResponseBody) -> Ending {
    #[derive(Deserialize)]
    struct ToolResult {
        #[serde(rename = "isError")]
        is_error: bool,
    }
    let has_failed =
        response.is_error || serde_json::from_str(response.value.get()).is_ok_and(|result: ToolResult| result.is_error);
    let bytes = response.value.get().len() as u64;
    if has_failed { Ending::AnsweredWithError(bytes) } else { Ending::Answered(bytes) }
}

/// `None` if the rules that refused the call were outdated.
async fn reply_to(exchange: &mut Exchange) -> Result<Option<Reply>, Failure> {
    loop {
        match exchange.next().await {
            Some(Event::Progress(_)) => {}
            Some(Event::CaughtUp) => return Ok(None),
            Some(Event::Reply(reply)) => return Ok(Some(reply)),
            Some(Event::Payload(_)) | None => return Err(Failure::fault(VAULT_ENDED)),
        }
    }
}
