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

/// Each id is JSON in one spelling, so that it can be compared.
pub enum Message {
    Request { id: String, method: String, params: Option<Box<RawValue>> },
    Notification { method: String, params: Option<Box<RawValue>> },
    Response { id: String, answer: Answer },
}

pub struct Answer {
    pub is_error: bool,
    /// `result` or `error`.
    pub value: Box<RawValue>,
}

/// A key that comes twice fails it, and one in another letter case is dropped. So no reader finds another meaning.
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
        let Envelope { id, method, params, result, error } =
            serde_json::from_slice(text).ok().filter(|_| text.starts_with(b"{"))?;
        let id = match id {
            Some(id) => Some(plain_id(&id)?),
            None => None,
        };
        let answer = match (result, error) {
            (Some(value), None) => Some(Answer { is_error: false, value }),
            (None, Some(value)) => Some(Answer { is_error: true, value }),
            _ => None,
        };
        match (id, method, answer) {
            (Some(id), Some(method), None) => Some(Self::Request { id, method, params }),
            (None, Some(method), None) => Some(Self::Notification { method, params }),
            (Some(id), None, Some(answer)) => Some(Self::Response { id, answer }),
            _ => None,
        }
    }

    /// With its line end.
    pub fn line(&self) -> Vec<u8> {
        let call = |method: &str, params: &Option<Box<RawValue>>| {
            let params = params.as_ref().map(|params| format!(r#","params":{}"#, params.get()));
            format!(r#""method":{}{}"#, Json::of(method).text(), params.unwrap_or_default())
        };
        let members = match self {
            Self::Request { id, method, params } => format!(r#""id":{id},{}"#, call(method, params)),
            Self::Notification { method, params } => call(method, params),
            Self::Response { id, answer } => {
                format!(r#""id":{id},"{}":{}"#, if answer.is_error { "error" } else { "result" }, answer.value.get())
            }
        };
        // Inside JSON these can only be white space, and a client would take them for the message's end.
        let mut line = format!(r#"{{"jsonrpc":"2.0",{members}}}"#).into_bytes();
        line.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        line
    }
}

impl Answer {
    pub fn result(value: Json) -> Self {
        Self { is_error: false, value: raw(value) }
    }

    pub fn error(code: i32, message: &str) -> Self {
        let error = Json::object([("code", Json::of(&code)), ("message", Json::of(&format!("mcp-warden: {message}")))]);
        Self { is_error: true, value: raw(error) }
    }
}

/// `None` unless it is a short string or an integer.
pub fn plain_id(id: &RawValue) -> Option<String> {
    let id: Value = serde_json::from_str(Some(id.get()).filter(|id| id.len() <= limits::NAME_BYTES)?).ok()?;
    (id.is_string() || id.is_i64()).then(|| id.to_string())
}

/// Of a line that cannot be parsed, by its two ends.
pub fn id_in_broken(head: &[u8], tail: &[u8]) -> Option<String> {
    incoming::id_at_either_end(head, tail).map(|id| Json::of(&id).into_text())
}

pub fn raw(json: Json) -> Box<RawValue> {
    RawValue::from_string(json.into_text()).expect("a `Json` is valid")
}

/// One more than the limit is enough for the size check to refuse them.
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
