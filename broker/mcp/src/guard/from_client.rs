//! Reading the client's messages, with a task for each request.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use policy::McpRules;
use protocol::failure::{Code, Failure};
use protocol::json::Json;
use protocol::limits::{CALLS_IN_FLIGHT, MESSAGE_BYTES};
use protocol::mcp::{CALL_TOOL, McpCall, McpMessage, Params};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::handshake::{self, INITIALIZE, INITIALIZED};
use super::message::{
    self, INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, Message, PARSE_ERROR, ResponseBody, member, plain_id,
};
use super::relay::{OWN_IDS, Relay, UNTIMED};
use super::{server_requests, tools};
use crate::outgoing;
use crate::stdio::{Input, Line, trimmed};

const LISTEN: &str = "subscriptions/listen";
const MOST_HELD_LINES: usize = 8;
const MOST_BYTES_IN_FLIGHT: usize = 64 << 20;

struct Client<'a> {
    relay: &'a Arc<Relay>,
    tasks: JoinSet<()>,
    /// The requests in progress, by their ids.
    running: HashMap<String, Running>,
    has_sent_request: bool,
    /// The task of an `initialize` that has no response yet.
    initializing: Option<JoinHandle<()>>,
    /// The lines that arrived while `initialize` had no response.
    held: VecDeque<Line>,
}

struct Running {
    task: AbortHandle,
    /// An untimed request is dropped once the input has ended, since nobody waits for its response.
    is_untimed: bool,
    bytes: usize,
}

/// Handles the client's lines until its input or the server has ended, and every request has its response.
pub async fn serve(relay: &Arc<Relay>, mut input: Input) {
    let (tasks, running, held) = Default::default();
    let mut client = Client { relay, tasks, running, has_sent_request: false, initializing: None, held };
    loop {
        if let Some(initializing) = client.initializing.take() {
            client.await_initialize(initializing, &mut input).await;
        }
        if let Some(line) = client.held.pop_front() {
            client.handle(line).await;
            continue;
        }
        // A server that dies at its start still has the first request answered with the cause.
        let line = tokio::select! {
            biased;
            line = input.recv() => line,
            () = relay.requests.until_closed(), if client.has_sent_request => None,
        };
        match line {
            Some(line) => client.handle(line).await,
            None => break,
        }
    }
    relay.vault.end_input();
    relay.session().server_requests.clear();
    client.running.values().filter(|running| running.is_untimed).for_each(|running| running.task.abort());
    while client.tasks.join_next().await.is_some() {}
}

impl Client<'_> {
    /// No request may overtake `initialize` on the way to the server. Responses may, since a server can ping first.
    async fn await_initialize(&mut self, mut initializing: JoinHandle<()>, input: &mut Input) {
        loop {
            let line = tokio::select! {
                _ = &mut initializing => return,
                Some(line) = input.recv(), if self.held.len() < MOST_HELD_LINES => line,
            };
            let is_response = |text| matches!(Message::parse(trimmed(text)), Some(Message::Response { .. }));
            if matches!(&line, Line::Whole(text) if is_response(text)) {
                self.handle(line).await;
            } else {
                self.held.push_back(line);
            }
        }
    }

    async fn handle(&mut self, line: Line) {
        let line = match &line {
            Line::Whole(line) => trimmed(line),
            Line::TooLong { head, tail } => {
                let problem = format!("the message is over the limit of {MESSAGE_BYTES} bytes");
                return self.refuse(message::id_in_broken(head, tail), INVALID_REQUEST, &problem).await;
            }
        };
        match Message::parse(line) {
            Some(Message::Request { id, method, params }) => self.start_request(id, method, params).await,
            Some(Message::Notification { method, params }) => self.notify(method, params).await,
            Some(Message::Response { id, response: ResponseBody { is_error, value } }) => {
                if self.relay.session().server_requests.remove(&id).is_some() {
                    self.send(McpMessage::Response { id, is_error, value }).await;
                }
            }
            None if line.is_empty() => {}
            None if line.starts_with(b"[") => self.refuse_batch(line).await,
            None => {
                self.refuse(message::id_in_broken(line, line), PARSE_ERROR, "the line is not a JSON-RPC message").await
            }
        }
    }

    async fn start_request(&mut self, id: String, method: String, params: Option<Box<RawValue>>) {
        self.has_sent_request = true;
        while self.tasks.try_join_next().is_some() {}
        self.running.retain(|_, running| !running.task.is_finished());
        let bytes = params.as_ref().map_or(0, |params| params.get().len());
        let params = match self.admit(&id, &method, params, bytes) {
            Ok(params) => params,
            Err(problem) => return self.refuse(Some(id), INVALID_REQUEST, &problem).await,
        };
        handshake::reinitialize_if_due(self.relay).await;
        let mut call = McpCall::of(McpMessage::Request { id: id.clone(), method: method.clone(), params });
        handshake::note_client(self.relay, &mut call);
        let wants_tool_changes = |wanted: &RawValue| member(wanted.get(), &["toolsListChanged"]) == Some("true");
        if method == LISTEN && call.param("notifications").is_some_and(wants_tool_changes) {
            self.relay.session().subscription = Some(id.clone());
        }
        let responding = respond(self.relay.clone(), id.clone(), call);
        if method == INITIALIZE {
            self.initializing = Some(tokio::spawn(responding));
        } else {
            let is_untimed = UNTIMED.contains(&method.as_str());
            self.running.insert(id, Running { task: self.tasks.spawn(responding), is_untimed, bytes });
        }
    }

    fn admit(
        &self,
        id: &str,
        method: &str,
        params: Option<Box<RawValue>>,
        bytes: usize,
    ) -> Result<Option<Params>, String> {
        if self.running.contains_key(id) || id.starts_with(OWN_IDS) {
            return Err("a request with this id is still running".to_owned());
        }
        if self.running.len() >= CALLS_IN_FLIGHT {
            return Err(format!("{CALLS_IN_FLIGHT} requests are in flight. Wait for answers first"));
        }
        // To stop reading instead would hold back the cancellations and responses that running requests may wait for.
        if self.running.values().map(|running| running.bytes).sum::<usize>() + bytes > MOST_BYTES_IN_FLIGHT {
            return Err(format!("requests of {MOST_BYTES_IN_FLIGHT} bytes are in flight. Wait for answers first"));
        }
        let mut params = params.as_deref().map(message::split_params).transpose()?;
        params.iter_mut().for_each(|params| server_requests::hide_capabilities(self.relay, method, params));
        Ok(params)
    }

    async fn notify(&mut self, method: String, params: Option<Box<RawValue>>) {
        let Ok(params) = params.as_deref().map(message::split_params).transpose() else { return };
        if method == "notifications/cancelled" {
            let id = params.iter().flatten().find(|(key, _)| key == "requestId").and_then(|(_, id)| plain_id(id));
            self.relay.session().subscription.take_if(|subscription| Some(&*subscription) == id.as_ref());
            if let Some(running) = id.and_then(|id| self.running.remove(&id)) {
                running.task.abort();
            }
        }
        let ends_the_handshake = method == INITIALIZED;
        self.send(McpMessage::Notification { method, params }).await;
        if ends_the_handshake {
            handshake::after_initialized(self.relay);
        }
    }

    /// Callers await this, so that the server gets the client's messages in their order.
    async fn send(&self, message: McpMessage) {
        let call = self.relay.call_of(message);
        if let Err(failure) = self.relay.send(&call).await {
            log::warn!("a message did not reach the server: {}", failure.message());
        }
    }

    async fn refuse_batch(&self, line: &[u8]) {
        let batch: Vec<&RawValue> = serde_json::from_slice(line).unwrap_or_default();
        for item in batch {
            if let Some(Message::Request { id, .. }) = Message::parse(item.get().as_bytes()) {
                self.refuse(Some(id), INVALID_REQUEST, "batches are not supported: send one message a line").await;
            }
        }
    }

    async fn refuse(&self, id: Option<String>, code: i32, problem: &str) {
        let response = ResponseBody::error(code, problem);
        match id {
            Some(id) => self.relay.send_to_client(&Message::Response { id, response }).await,
            None => {
                self.relay
                    .write_to_client(outgoing::terminated(&json!({"jsonrpc": "2.0", "error": response.value}), 0))
                    .await
            }
        }
    }
}

async fn respond(relay: Arc<Relay>, id: String, call: McpCall) {
    let (is_tool_call, has_no_handshake) = (call.method() == CALL_TOOL, handshake::has_no_handshake(&call));
    let code_of_a_refusal = if McpRules::knows_method(call.method()) { INVALID_REQUEST } else { METHOD_NOT_FOUND };
    let to_resend = relay.rules_say(|rules| rules.is_remote).then(|| call.clone());
    let mut outcome = forward(&relay, call).await;
    if let Some(call) = to_resend
        && outcome.as_ref().is_err_and(|failure| failure.code == Code::SessionEnded)
    {
        handshake::reinitialize_if_due(&relay).await;
        outcome = forward(&relay, call).await;
    }
    let checked = outcome.and_then(|response| server_requests::check_response(&relay, &response).map(|()| response));
    let response = match checked {
        Ok(response) => response,
        Err(failure) if is_tool_call => failed_tool_call(&failure, has_no_handshake),
        Err(failure) if failure.code.is_fault() => ResponseBody::error(INTERNAL_ERROR, &failure.message()),
        Err(failure) => ResponseBody::error(code_of_a_refusal, &failure.message()),
    };
    relay.send_to_client(&Message::Response { id, response }).await;
}

async fn forward(relay: &Arc<Relay>, call: McpCall) -> Result<ResponseBody, Failure> {
    match call.method() {
        INITIALIZE | "server/discover" => handshake::initialize(relay, &call).await,
        "tools/list" => tools::list(relay, &call).await,
        CALL_TOOL => tools::call(relay, call).await,
        _ => relay.request(&call).await,
    }
}

/// A failed tool call gets a result and not a JSON-RPC error, since only results reach the model in every client.
fn failed_tool_call(failure: &Failure, needs_result_type: bool) -> ResponseBody {
    let mut result =
        json!({"content": [{"type": "text", "text": format!("mcp-warden: {}", failure.message())}], "isError": true});
    if needs_result_type {
        result["resultType"] = "complete".into();
    }
    ResponseBody::result(Json::of(&result))
}
