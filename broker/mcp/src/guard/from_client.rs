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
    self, Answer, INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, Message, PARSE_ERROR, member, plain_id,
};
use super::relay::{OWN_IDS, Relay, UNTIMED};
use super::{asking, tools};
use crate::outgoing;
use crate::stdio::{Input, Line, trimmed};

const LISTEN: &str = "subscriptions/listen";
const MOST_HELD_LINES: usize = 8;
const MOST_BYTES_IN_FLIGHT: usize = 64 << 20;

struct Client<'a> {
    relay: &'a Arc<Relay>,
    tasks: JoinSet<()>,
    /// By the requests' ids.
    running: HashMap<String, Running>,
    has_asked: bool,
    /// An `initialize` that has no answer yet.
    greeting: Option<JoinHandle<()>>,
    /// What came while one had none.
    held: VecDeque<Line>,
}

struct Running {
    task: AbortHandle,
    /// Nobody waits for its answer once the input has ended.
    is_untimed: bool,
    bytes: usize,
}

/// Until the client's input or the server has ended, and every request has its answer.
pub async fn serve(relay: &Arc<Relay>, mut input: Input) {
    let (tasks, running, held) = Default::default();
    let mut client = Client { relay, tasks, running, has_asked: false, greeting: None, held };
    loop {
        if let Some(greeting) = client.greeting.take() {
            client.await_greeting(greeting, &mut input).await;
        }
        if let Some(line) = client.held.pop_front() {
            client.take(line).await;
            continue;
        }
        // A server that dies at its start still has the first request answered with the cause.
        let line = tokio::select! {
            biased;
            line = input.recv() => line,
            () = relay.requests.until_cut_off(), if client.has_asked => None,
        };
        match line {
            Some(line) => client.take(line).await,
            None => break,
        }
    }
    relay.vault.end_input();
    relay.session().asked.clear();
    client.running.values().filter(|running| running.is_untimed).for_each(|running| running.task.abort());
    while client.tasks.join_next().await.is_some() {}
}

impl Client<'_> {
    /// No request may overtake it on the way to the server. Answers do, since a server may ping before it greets.
    async fn await_greeting(&mut self, mut greeting: JoinHandle<()>, input: &mut Input) {
        loop {
            let line = tokio::select! {
                _ = &mut greeting => return,
                Some(line) = input.recv(), if self.held.len() < MOST_HELD_LINES => line,
            };
            let is_answer = |text| matches!(Message::parse(trimmed(text)), Some(Message::Response { .. }));
            if matches!(&line, Line::Whole(text) if is_answer(text)) {
                self.take(line).await;
            } else {
                self.held.push_back(line);
            }
        }
    }

    async fn take(&mut self, line: Line) {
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
            Some(Message::Response { id, answer: Answer { is_error, value } }) => {
                if self.relay.session().asked.remove(&id).is_some() {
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
        self.has_asked = true;
        while self.tasks.try_join_next().is_some() {}
        self.running.retain(|_, running| !running.task.is_finished());
        let bytes = params.as_ref().map_or(0, |params| params.get().len());
        let params = match self.admit(&id, &method, params, bytes) {
            Ok(params) => params,
            Err(problem) => return self.refuse(Some(id), INVALID_REQUEST, &problem).await,
        };
        handshake::greet_again_if_due(self.relay).await;
        let mut call = McpCall::of(McpMessage::Request { id: id.clone(), method: method.clone(), params });
        handshake::note_client(self.relay, &mut call);
        let wants_tool_changes = |wanted: &RawValue| member(wanted.get(), &["toolsListChanged"]) == Some("true");
        if method == LISTEN && call.param("notifications").is_some_and(wants_tool_changes) {
            self.relay.session().subscription = Some(id.clone());
        }
        let answering = answer(self.relay.clone(), id.clone(), call);
        if method == INITIALIZE {
            self.greeting = Some(tokio::spawn(answering));
        } else {
            let is_untimed = UNTIMED.contains(&method.as_str());
            self.running.insert(id, Running { task: self.tasks.spawn(answering), is_untimed, bytes });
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
        // To stop reading instead would hold back the cancellations and answers that these may be waiting for.
        if self.running.values().map(|running| running.bytes).sum::<usize>() + bytes > MOST_BYTES_IN_FLIGHT {
            return Err(format!("requests of {MOST_BYTES_IN_FLIGHT} bytes are in flight. Wait for answers first"));
        }
        let mut params = params.as_deref().map(message::split_params).transpose()?;
        params.iter_mut().for_each(|params| asking::hide_capabilities(self.relay, method, params));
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

    /// It is awaited, so that the server gets the client's messages in their order.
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
        let answer = Answer::error(code, problem);
        match id {
            Some(id) => self.relay.tell_client(&Message::Response { id, answer }).await,
            None => {
                self.relay
                    .write_to_client(outgoing::terminated(&json!({"jsonrpc": "2.0", "error": answer.value}), 0))
                    .await
            }
        }
    }
}

async fn answer(relay: Arc<Relay>, id: String, call: McpCall) {
    let (is_tool_call, has_no_handshake) = (call.method() == CALL_TOOL, handshake::has_no_handshake(&call));
    let code_of_a_refusal = if McpRules::knows_method(call.method()) { INVALID_REQUEST } else { METHOD_NOT_FOUND };
    let again = relay.rules_say(|rules| rules.is_remote).then(|| call.clone());
    let mut outcome = ask_server(&relay, call).await;
    if let Some(call) = again.filter(|_| outcome.as_ref().is_err_and(|failure| failure.code == Code::SessionEnded)) {
        handshake::greet_again_if_due(&relay).await;
        outcome = ask_server(&relay, call).await;
    }
    let answer = match outcome.and_then(|answer| asking::check_answer(&relay, &answer).map(|()| answer)) {
        Ok(answer) => answer,
        Err(failure) if is_tool_call => failed_tool_call(&failure, has_no_handshake),
        Err(failure) => {
            Answer::error(if failure.code.is_fault() { INTERNAL_ERROR } else { code_of_a_refusal }, &failure.message())
        }
    };
    relay.tell_client(&Message::Response { id, answer }).await;
}

async fn ask_server(relay: &Arc<Relay>, call: McpCall) -> Result<Answer, Failure> {
    match call.method() {
        INITIALIZE | "server/discover" => handshake::greet(relay, &call).await,
        "tools/list" => tools::list(relay, &call).await,
        CALL_TOOL => tools::call(relay, call).await,
        _ => relay.request(&call).await,
    }
}

/// A result, since only those reach the model in every client.
fn failed_tool_call(failure: &Failure, names_its_type: bool) -> Answer {
    let mut result =
        json!({"content": [{"type": "text", "text": format!("mcp-warden: {}", failure.message())}], "isError": true});
    if names_its_type {
        result["resultType"] = "complete".into();
    }
    Answer::result(Json::of(&result))
}
