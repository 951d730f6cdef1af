//! A message for a guarded server, written anew from its checked parts.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use protocol::json::{Json, is_container, members};
use protocol::limits::{self, at_most};
use protocol::mcp::{McpCall, McpMessage, Mirrored};
use protocol::text::{clip, visible};
use serde::Serialize;

/// Some servers read keys in any letter case, and would take a `Name` for the tool. So a tool call may have no keys but
/// these.
const CALL_PARAMS: [&str; 6] = ["name", "arguments", "_meta", "task", "inputResponses", "requestState"];
/// What clients put in `_meta` to keep track of one attempt at a call. A prompt leaves these keys out.
const BOOKKEEPING: [&str; 8] = [
    "progressToken",
    "traceparent",
    "tracestate",
    "baggage",
    "claudecode/toolUseId",
    "callId",
    "threadId",
    "x-codex-turn-metadata",
];
/// The protocol's own keys in `_meta`, which describe the client.
const PROTOCOL_PREFIX: &str = "io.modelcontextprotocol/";
/// From this revision on, a request names its method in headers too.
const FIRST_WITH_HEADERS: &str = "2026-07-28";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum McpKind {
    Tool,
    /// A read of a resource or a prompt.
    Read,
    Routine,
    Listen,
    Close,
}

/// What differs between two attempts at one call is not serialized, so that the second gets the answer to the first.
#[derive(Debug, Serialize)]
pub struct McpRequest {
    pub kind: McpKind,
    /// The tool, prompt or resource. Empty if there is none.
    pub name: String,
    /// A tool call's `params`, without the tool's name and the bookkeeping in `_meta`.
    pub given: Vec<(String, Json)>,
    /// The request's id as JSON, if a response is due.
    #[serde(skip)]
    pub id: Option<String>,
    /// The message, with no line end. Empty for `Listen` and `Close`, which send no message.
    #[serde(skip)]
    pub text: String,
    /// The HTTP headers for a remote server.
    #[serde(skip)]
    pub headers: Vec<(String, String)>,
    #[serde(skip)]
    pub starts_a_session: bool,
}

impl McpRequest {
    pub(super) fn build(call: &McpCall, kind: McpKind) -> Result<Self, String> {
        let params = checked_params(call, kind)?;
        let name = match (call.name(), kind) {
            (None, McpKind::Tool | McpKind::Read) => {
                return Err("`params` must name what is meant, in a string".to_owned());
            }
            (name, _) => name.unwrap_or_default(),
        };
        if kind == McpKind::Tool {
            at_most("the tool's name", name.len(), limits::NAME_BYTES, "bytes")?;
        }
        let mut members = vec![("jsonrpc", Json::of("2.0"))];
        let mut request_id = None;
        match &call.message {
            McpMessage::Request { id, method, .. } => {
                let id = checked_id(id)?;
                request_id = Some(id.text().to_owned());
                members.extend([("id", id), ("method", Json::of(method))]);
            }
            McpMessage::Notification { method, .. } => members.push(("method", Json::of(method))),
            McpMessage::Response { id, is_error, value } => {
                members.extend([
                    ("id", checked_id(id)?),
                    (if *is_error { "error" } else { "result" }, readable(value.get())?),
                ]);
            }
            McpMessage::Listen | McpMessage::Close => members.clear(),
        }
        if let McpMessage::Request { params: Some(_), .. } | McpMessage::Notification { params: Some(_), .. } =
            call.message
        {
            members.push(("params", Json::object(params.iter().cloned())));
        }
        let text = if members.is_empty() { String::new() } else { Json::object(members).into_text() };
        let headers = headers(call, &params)?;
        let given = if kind == McpKind::Tool {
            params.into_iter().filter_map(without_bookkeeping).collect()
        } else {
            Vec::new()
        };
        Ok(Self { kind, name, given, id: request_id, text, headers, starts_a_session: call.method() == "initialize" })
    }

    /// Whether the request gets no row of its own in the audit log, unless it fails.
    pub fn is_routine(&self) -> bool {
        !matches!(self.kind, McpKind::Tool | McpKind::Read)
    }
}

fn without_bookkeeping((key, value): (String, Json)) -> Option<(String, Json)> {
    match key.as_str() {
        "name" => None,
        "_meta" if value.text().starts_with('{') => {
            let says_something = |name: &str| !BOOKKEEPING.contains(&name) && !name.starts_with(PROTOCOL_PREFIX);
            let members: Vec<(String, Json)> = value.entries().filter(|(name, _)| says_something(name)).collect();
            (!members.is_empty()).then(|| (key, Json::object(members)))
        }
        _ => Some((key, value)),
    }
}

fn readable(text: &str) -> Result<Json, String> {
    Json::parse(text)
        .ok_or_else(|| "the message nests more than 100 levels deep, or has a broken \\u escape".to_owned())
}

fn checked_id(id: &str) -> Result<Json, String> {
    let is_plain = |json: &Json| json.text().starts_with('"') || json.text().parse::<i64>().is_ok();
    let json = Json::parse(id).filter(|json| id.len() <= limits::NAME_BYTES && is_plain(json));
    json.ok_or_else(|| "the id must be a short string or an integer".to_owned())
}

fn checked_params(call: &McpCall, kind: McpKind) -> Result<Vec<(String, Json)>, String> {
    let mut params: Vec<(String, Json)> = Vec::new();
    for (key, value) in call.params() {
        let shown = visible(&clip(key, 60));
        if params.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(key)) {
            return Err(format!("`params` has `{shown}` twice"));
        }
        if kind == McpKind::Tool && !CALL_PARAMS.contains(&key.as_str()) {
            return Err(format!("a tool call cannot have `{shown}` beside `name` and `arguments`"));
        }
        let value = readable(value.get())?;
        if key == "arguments" && !value.text().starts_with('{') && value.text() != "null" {
            return Err("`arguments` must be an object".to_owned());
        }
        if let Some(repeated) = repeated_key(value.text()) {
            return Err(format!("`{shown}` has the key `{}` twice", visible(&clip(&repeated, 60))));
        }
        params.push((key.clone(), value));
    }
    Ok(params)
}

/// A key that occurs twice in one object, at any depth. Parsers differ on which of the two counts.
fn repeated_key(value: &str) -> Option<String> {
    if !is_container(value) {
        return None;
    }
    let mut names = HashSet::new();
    members(value).find_map(|member| {
        let is_repeated = value.starts_with('{') && !names.insert(member.name());
        if is_repeated { Some(member.name()) } else { repeated_key(member.value) }
    })
}

/// Each value comes from the checked message, so a server that goes by the headers runs the same call.
fn headers(call: &McpCall, params: &[(String, Json)]) -> Result<Vec<(String, String)>, String> {
    let Some(version) = &call.version else { return Ok(Vec::new()) };
    if version.len() > 32 || !version.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the protocol version must be a date, such as 2025-11-25".to_owned());
    }
    let mut headers = vec![("mcp-protocol-version".to_owned(), version.clone())];
    let has_method = matches!(call.message, McpMessage::Request { .. } | McpMessage::Notification { .. });
    if version.as_str() < FIRST_WITH_HEADERS || !has_method {
        return Ok(headers);
    }
    headers.push(("mcp-method".to_owned(), header_value(call.method())));
    headers.extend(call.name_for_header().map(|name| ("mcp-name".to_owned(), header_value(&name))));
    let Some((_, arguments)) = params.iter().find(|(key, _)| key == "arguments") else { return Ok(headers) };
    for Mirrored { header, path } in &call.mirrored {
        let member =
            |value: Json, key: &String| value.entries().filter(|(name, _)| name == key).last().map(|(_, value)| value);
        let value = path.iter().try_fold(arguments.clone(), member);
        let value = value.filter(|value| !is_container(value.text()) && value.text() != "null");
        if let Some((name, value)) = crate::http::headers::name(&format!("mcp-param-{header}")).zip(value) {
            headers.push((name, header_value(&value.plain_text())));
        }
    }
    Ok(headers)
}

/// MCP wraps in base64 whatever a header could not carry unchanged.
fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    if is_plain && !text.starts_with("=?base64?") {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text))
    }
}
