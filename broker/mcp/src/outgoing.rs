//! From a message to a line of output.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, RequestId, ServerJsonRpcMessage, ServerResult};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Serialize)]
struct Response<'a> {
    jsonrpc: &'static str,
    id: &'a RequestId,
    result: Structured<'a>,
}

/// A tool's result with its text repeated as `structuredContent`. rmcp's own type would need the JSON as a tree.
#[derive(Serialize)]
struct Structured<'a> {
    #[serde(flatten)]
    result: &'a CallToolResult,
    #[serde(rename = "structuredContent")]
    structured: &'a RawValue,
}

pub fn line(message: &ServerJsonRpcMessage) -> Vec<u8> {
    if let ServerJsonRpcMessage::Response(response) = message
        && let ServerResult::CallToolResult(result) = &response.result
        && let [ContentBlock::Text(block)] = result.content.as_slice()
        && let Ok(structured) = serde_json::from_str(&block.text)
    {
        let response = Response { jsonrpc: "2.0", id: &response.id, result: Structured { result, structured } };
        return terminated(&response, 2 * block.text.len());
    }
    terminated(message, 0)
}

/// Where the request's id is not known, `id` is left out: MCP's schemas forbid `null` there.
pub fn error(id: Option<&RequestId>, error: &ErrorData) -> Value {
    match id {
        Some(id) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        None => json!({"jsonrpc": "2.0", "error": error}),
    }
}

/// The message as a line. `expected_bytes` saves growing the buffer for a large message.
pub fn terminated(message: &impl Serialize, expected_bytes: usize) -> Vec<u8> {
    let mut line = Vec::with_capacity(expected_bytes + expected_bytes / 8 + 256);
    serde_json::to_writer(&mut line, message).expect("messages have only string keys");
    line.push(b'\n');
    line
}
