//! From a line of input to a message. A tool's arguments stay text: a tree of them could fill memory,
//! and would round large numbers.

use std::collections::BTreeMap;
use std::sync::Arc;

use protocol::limits::{self, at_most};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, GetExtensions, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stdio::Line;

/// The most that a message may hold apart from a tool's arguments.
const ENVELOPE_BYTES: usize = 256 << 10;
const CALL: &str = "tools/call";

pub enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// To be answered with this error. `is_call` says that it belongs in the audit log.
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
        Line::Whole(line) => line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii(),
        Line::TooLong { head, tail } => {
            let problem = format!("the message is over the limit of {} bytes (16 MiB)", limits::MESSAGE_BYTES);
            return unreadable(head, tail, ErrorData::invalid_request(problem, None));
        }
    };
    match line.first() {
        None => Incoming::Ignored,
        Some(b'[') if line.len() <= ENVELOPE_BYTES => match serde_json::from_slice::<Vec<Envelope<'_>>>(line) {
            Ok(batch) if !batch.is_empty() => Incoming::Batch(batch.iter().filter_map(Envelope::request_id).collect()),
            _ => unreadable(&[], &[], ErrorData::parse_error("the line is not a JSON-RPC message", None)),
        },
        _ => match serde_json::from_slice::<Envelope<'_>>(line) {
            Ok(envelope) if line.starts_with(b"{") => envelope.open(),
            _ => {
                let (head, tail) = (&line[..line.len().min(1024)], &line[line.len().saturating_sub(1024)..]);
                unreadable(head, tail, ErrorData::parse_error("the line is not a JSON-RPC message", None))
            }
        },
    }
}

impl Envelope<'_> {
    fn request_id(&self) -> Option<RequestId> {
        serde_json::from_str(self.id.filter(|id| id.get().len() <= limits::NAME_BYTES)?.get()).ok()
    }

    fn open(&self) -> Incoming {
        let (id, is_call) = (self.request_id(), self.method.as_deref() == Some(CALL));
        let is_request = self.id.is_some();
        match self.message(is_call) {
            // We send no requests, so a response answers nothing.
            _ if self.method.is_none() && self.params.is_none() => Incoming::Ignored,
            Ok(message) if is_request == matches!(message, ClientJsonRpcMessage::Request(_)) => {
                Incoming::Message(Box::new(message))
            }
            _ if !is_request => Incoming::Ignored,
            Ok(_) => Incoming::Bad {
                id,
                error: ErrorData::invalid_request("the id must be a string or an integer", None),
                is_call,
            },
            Err(error) => Incoming::Bad { id, error, is_call },
        }
    }

    fn message(&self, is_call: bool) -> Result<ClientJsonRpcMessage, ErrorData> {
        let call = is_call.then(|| {
            let call = serde_json::from_str::<CallParams<'_>>(self.params.map_or("", RawValue::get)).ok();
            let call = call.filter(|call| call.name.get().starts_with('"'));
            call.ok_or_else(|| ErrorData::invalid_params("a tool call needs `params` with the tool's `name`", None))
        });
        let call = call.transpose()?;
        let bare_params = call.as_ref().and_then(|call| serde_json::value::to_raw_value(call).ok());
        let bare = Envelope { params: bare_params.as_deref().or(self.params), method: self.method.clone(), ..*self };
        let invalid = |problem: String| ErrorData::invalid_request(problem, None);
        let text = serde_json::to_string(&bare).map_err(|error| invalid(error.to_string()))?;
        at_most("the message, apart from a tool's arguments,", text.len(), ENVELOPE_BYTES, "bytes").map_err(invalid)?;
        let mut message =
            serde_json::from_str(&text).map_err(|_| invalid("this is not a JSON-RPC 2.0 request".to_owned()))?;
        if let (ClientJsonRpcMessage::Request(request), Some(arguments)) =
            (&mut message, call.and_then(|call| call.arguments))
        {
            request.request.extensions_mut().insert(RawArguments(arguments.to_owned().into()));
        }
        Ok(message)
    }
}

/// Finds the id at either end of a line that cannot be parsed whole: clients put it first or last.
fn unreadable(head: &[u8], tail: &[u8], error: ErrorData) -> Incoming {
    let commas = |part: &[u8]| memchr::memchr_iter(b',', part).collect::<Vec<_>>();
    let starts = commas(head).into_iter().map(|at| [&head[..at], b"}"].concat());
    let ends = commas(tail).into_iter().rev().map(|at| [b"{", &tail[at + 1..]].concat());
    let id = starts.take(8).chain(ends.take(8)).find_map(|object| {
        let members: BTreeMap<String, &RawValue> = serde_json::from_slice(&object).ok()?;
        serde_json::from_str(members.get("id")?.get()).ok()
    });
    let is_call = [head, tail].iter().any(|part| memchr::memmem::find(part, CALL.as_bytes()).is_some());
    Incoming::Bad { id, error, is_call }
}
