//! From a line of input to a message. A tool's arguments stay text: a tree of them could fill memory,
//! and would round large numbers.

use std::collections::BTreeMap;
use std::sync::Arc;

use protocol::limits::{self, at_most};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, GetExtensions, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stdio::{END_BYTES, Line, trimmed};

/// The most that a message may hold apart from a tool's arguments.
const ENVELOPE_BYTES: usize = 256 << 10;
/// How many members are tried at each end of a line that cannot be parsed, to find its id.
const END_MEMBERS: usize = 8;
const CALL: &str = "tools/call";

pub enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// A line that must be answered with `error`. With `is_call`, it was a tool call and belongs in the audit log.
    Bad {
        id: Option<RequestId>,
        error: ErrorData,
        is_call: bool,
    },
    /// A JSON-RPC batch, with the ids in it.
    Batch(Vec<RequestId>),
    Ignored,
}

/// A tool call's arguments, which travel beside the request in its extensions.
#[derive(Clone)]
pub struct RawArguments(pub Arc<RawValue>);

#[derive(Deserialize, Serialize)]
struct Envelope<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize, Serialize)]
struct CallParams<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
    #[serde(borrow, rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing)]
    arguments: Option<&'a RawValue>,
}

pub fn parse(line: &Line) -> Incoming {
    let line = match line {
        Line::Whole(line) => trimmed(line),
        Line::TooLong { head, tail } => {
            let problem = format!("the message is over the limit of {} bytes (16 MiB)", limits::MESSAGE_BYTES);
            return unreadable(head, tail, ErrorData::invalid_request(problem, None));
        }
    };
    if line.is_empty() {
        return Incoming::Ignored;
    }
    if line.starts_with(b"[") && line.len() <= ENVELOPE_BYTES {
        return parse_batch(line);
    }
    if line.starts_with(b"{")
        && let Ok(envelope) = serde_json::from_slice::<Envelope<'_>>(line)
    {
        return envelope.classify();
    }
    let head = &line[..line.len().min(END_BYTES)];
    let tail = &line[line.len().saturating_sub(END_BYTES)..];
    unreadable(head, tail, not_json_rpc())
}

fn parse_batch(line: &[u8]) -> Incoming {
    match serde_json::from_slice::<Vec<Envelope<'_>>>(line) {
        Ok(batch) if !batch.is_empty() => Incoming::Batch(batch.iter().filter_map(Envelope::request_id).collect()),
        _ => Incoming::Bad { id: None, error: not_json_rpc(), is_call: false },
    }
}

impl<'a> Envelope<'a> {
    fn request_id(&self) -> Option<RequestId> {
        let id = self.id?.get();
        if id.len() > limits::NAME_BYTES {
            return None;
        }
        serde_json::from_str(id).ok()
    }

    fn is_call(&self) -> bool {
        self.method.as_deref() == Some(CALL)
    }

    fn classify(&self) -> Incoming {
        // We send no requests, so a response answers nothing.
        if self.method.is_none() && self.params.is_none() {
            return Incoming::Ignored;
        }
        let needs_response = self.id.is_some();
        let error = match self.message() {
            Ok(message) if needs_response == matches!(message, ClientJsonRpcMessage::Request(_)) => {
                return Incoming::Message(Box::new(message));
            }
            // rmcp reads a request whose id it cannot use as a notification.
            Ok(_) => invalid_request("the id must be a string or an integer"),
            Err(error) => error,
        };
        if needs_response {
            Incoming::Bad { id: self.request_id(), error, is_call: self.is_call() }
        } else {
            Incoming::Ignored
        }
    }

    fn message(&self) -> Result<ClientJsonRpcMessage, ErrorData> {
        if !self.is_call() {
            return self.message_with(self.params);
        }
        let call = self.call_params()?;
        let without_arguments = serde_json::value::to_raw_value(&call).map_err(invalid_request)?;
        let mut message = self.message_with(Some(&without_arguments))?;
        if let ClientJsonRpcMessage::Request(request) = &mut message
            && let Some(arguments) = call.arguments
        {
            request.request.extensions_mut().insert(RawArguments(arguments.to_owned().into()));
        }
        Ok(message)
    }

    fn call_params(&self) -> Result<CallParams<'a>, ErrorData> {
        let params = self.params.map_or("", RawValue::get);
        match serde_json::from_str::<CallParams<'_>>(params) {
            Ok(call) if call.name.get().starts_with('"') => Ok(call),
            _ => Err(ErrorData::invalid_params("a tool call needs `params` with the tool's `name`", None)),
        }
    }

    /// Has rmcp read the message with these `params`. rmcp builds a tree in memory, so the size is checked first.
    fn message_with(&self, params: Option<&RawValue>) -> Result<ClientJsonRpcMessage, ErrorData> {
        let envelope = Envelope { jsonrpc: self.jsonrpc, id: self.id, method: self.method.clone(), params };
        let text = serde_json::to_string(&envelope).map_err(invalid_request)?;
        at_most("the message, apart from a tool's arguments,", text.len(), ENVELOPE_BYTES, "bytes")
            .map_err(invalid_request)?;
        serde_json::from_str(&text).map_err(|_| invalid_request("this is not a JSON-RPC 2.0 request"))
    }
}

fn invalid_request(problem: impl ToString) -> ErrorData {
    ErrorData::invalid_request(problem.to_string(), None)
}

fn not_json_rpc() -> ErrorData {
    ErrorData::parse_error("the line is not a JSON-RPC message", None)
}

/// Looks for the id at the two ends of a line that cannot be parsed whole, since clients put the id first or last.
fn unreadable(head: &[u8], tail: &[u8], error: ErrorData) -> Incoming {
    let id = id_at_either_end(head, tail);
    let mentions_call = |part: &[u8]| memchr::memmem::find(part, CALL.as_bytes()).is_some();
    Incoming::Bad { id, error, is_call: mentions_call(head) || mentions_call(tail) }
}

pub fn id_at_either_end(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    id_at_start(&head[..head.len().min(END_BYTES)]).or_else(|| id_at_end(&tail[tail.len().saturating_sub(END_BYTES)..]))
}

/// Closes the object at each of its first commas, until it parses and has an id.
fn id_at_start(head: &[u8]) -> Option<RequestId> {
    let mut commas = memchr::memchr_iter(b',', head).take(END_MEMBERS);
    commas.find_map(|comma| id_in(&[&head[..comma], b"}"].concat()))
}

/// Opens an object at each of the last commas, until it parses and has an id.
fn id_at_end(tail: &[u8]) -> Option<RequestId> {
    let mut commas = memchr::memrchr_iter(b',', tail).take(END_MEMBERS);
    commas.find_map(|comma| id_in(&[b"{", &tail[comma + 1..]].concat()))
}

fn id_in(object: &[u8]) -> Option<RequestId> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(object).ok()?;
    serde_json::from_str(members.get("id")?.get()).ok()
}
