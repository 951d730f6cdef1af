//! JSON-RPC messages, from either side. What they carry stays text, so that numbers keep their digits.

use protocol::json::{Json, members};
use protocol::limits;
use protocol::mcp::Params;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::incoming;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INTERNAL_ERROR: i32 = -32603;

/// A JSON-RPC message. Its id is JSON in one spelling, so that ids can be compared.
pub enum Message {
    Request { id: String, method: String, params: Option<Box<RawValue>> },
    Notification { method: String, params: Option<Box<RawValue>> },
    Response { id: String, response: ResponseBody },
}

pub struct ResponseBody {
    pub is_error: bool,
    /// The message's `result` or its `error`.
    pub value: Box<RawValue>,
}

/// A repeated key fails the parse, and a key in another letter case is dropped. So no reader finds another meaning.
#[derive(Deserialize)]
struct Envelope {
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<Box<RawValue>>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl Message {
    pub fn parse(text: &[u8]) -> Option<Self> {
        // serde would also read a list as the struct's fields.
        if !text.starts_with(b"{") {
            return None;
        }
        let Envelope { id, method, params, result, error } = serde_json::from_slice(text).ok()?;
        let id = match id {
            Some(id) => Some(plain_id(&id)?),
            None => None,
        };
        let response = match (result, error) {
            (Some(value), None) => Some(ResponseBody { is_error: false, value }),
            (None, Some(value)) => Some(ResponseBody { is_error: true, value }),
            _ => None,
        };
        match (id, method, response) {
            (Some(id), Some(method), None) => Some(Self::Request { id, method, params }),
            (None, Some(method), None) => Some(Self::Notification { method, params }),
            (Some(id), None, Some(response)) => Some(Self::Response { id, response }),
            _ => None,
        }
    }

    /// The message as one line, with its line end.
    pub fn line(&self) -> Vec<u8> {
        let call = |method: &str, params: &Option<Box<RawValue>>| {
            let params = params.as_ref().map(|params| format!(r#","params":{}"#, params.get()));
            format!(r#""method":{}{}"#, Json::of(method).text(), params.unwrap_or_default())
        };
        let members = match self {
            Self::Request { id, method, params } => format!(r#""id":{id},{}"#, call(method, params)),
            Self::Notification { method, params } => call(method, params),
            Self::Response { id, response } => {
                let key = if response.is_error { "error" } else { "result" };
                format!(r#""id":{id},"{key}":{}"#, response.value.get())
            }
        };
        // Inside JSON, CR and LF can only be white space, and a client would take them for the message's end.
        let mut line = format!(r#"{{"jsonrpc":"2.0",{members}}}"#).into_bytes();
        line.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        line
    }
}

impl ResponseBody {
    pub fn result(value: Json) -> Self {
        Self { is_error: false, value: raw(value) }
    }

    pub fn error(code: i32, message: &str) -> Self {
        let error = Json::object([("code", Json::of(&code)), ("message", Json::of(&format!("mcp-warden: {message}")))]);
        Self { is_error: true, value: raw(error) }
    }
}

/// The id in one spelling. `None` unless the id is a short string or an integer.
pub fn plain_id(id: &RawValue) -> Option<String> {
    if id.get().len() > limits::NAME_BYTES {
        return None;
    }
    let id: Value = serde_json::from_str(id.get()).ok()?;
    (id.is_string() || id.is_i64()).then(|| id.to_string())
}

/// The id of a line that cannot be parsed, if it stands at either end of the line.
pub fn id_in_broken(head: &[u8], tail: &[u8]) -> Option<String> {
    incoming::id_at_either_end(head, tail).map(|id| Json::of(&id).into_text())
}

pub fn raw(json: Json) -> Box<RawValue> {
    RawValue::from_string(json.into_text()).expect("a `Json` is valid")
}

/// Keeps at most one member more than the limit, which is enough for the size check to refuse the message.
pub fn split_params(params: &RawValue) -> Result<Params, &'static str> {
    let json = Json::parse(params.get()).filter(|json| json.text().starts_with('{'));
    let json = json.ok_or("`params` must be an object, with at most 100 levels and no broken \\u escape")?;
    Ok(json.entries().take(limits::HEADER_COUNT + 1).map(|(key, value)| (key, raw(value))).collect())
}

/// The value at `path` inside `value`, which is compact.
pub fn member<'a>(value: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(value, |value, key| {
        members(value).filter(|member| member.name() == *key).last().map(|member| member.value)
    })
}

/// `object` with `value` as its member `key`, or with `None` without that member.
pub fn with_member(object: &str, key: &str, value: Option<Json>) -> Json {
    let others = members(object).filter(|member| member.name() != key);
    let others = others.map(|member| (member.name(), Json::from_edited(member.value.to_owned())));
    Json::object(others.chain(value.map(|value| (key.to_owned(), value))))
}
