//! The start and the end of a session, and who the client is.

use std::sync::Arc;

use protocol::failure::Failure;
use protocol::json::{Json, string};
use protocol::limits::NAME_BYTES;
use protocol::mcp::{Ending, McpCall, McpMessage};
use protocol::pins::Observed;
use protocol::text::prefix;

use super::message::{ResponseBody, member, with_member};
use super::relay::Relay;

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
const INSTRUCTIONS: &str = "instructions";
const VERSION_IN_META: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_IN_META: &str = "io.modelcontextprotocol/clientInfo";

/// Notes the client's name and its revision of MCP. From 2026-07-28 on there is no handshake, and each request has both.
pub fn note_client(relay: &Relay, call: &mut McpCall) {
    let in_meta = |key| call.param("_meta").and_then(|meta| member(meta.get(), &[key]));
    let mut session = relay.session();
    if let Some(client) = in_meta(CLIENT_IN_META).or(call.param("clientInfo").map(|client| client.get())) {
        let words = ["name", "version"].map(|key| member(client, &[key]).and_then(string).unwrap_or_default());
        prefix(&words.join(" "), NAME_BYTES).clone_into(&mut session.client);
    }
    if call.method() == INITIALIZE {
        session.version = None;
        session.initialize_params = Some(call.params().to_vec());
    } else if let Some(version) = in_meta(VERSION_IN_META) {
        session.version = string(version);
    }
    call.version.clone_from(&session.version);
}

pub fn has_no_handshake(call: &McpCall) -> bool {
    call.param("_meta").is_some_and(|meta| member(meta.get(), &[VERSION_IN_META]).is_some())
}

/// Sends `initialize` or `server/discover`. The result always has `listChanged`, since the rules can change the tools.
pub async fn initialize(relay: &Relay, call: &McpCall) -> Result<ResponseBody, Failure> {
    let response = relay.request(call).await?;
    if response.is_error {
        return Ok(response);
    }
    let result = Json::parse(response.value.get()).filter(|result| result.text().starts_with('{'));
    let result = result.ok_or_else(|| Failure::fault(Ending::Unreadable.cause()))?;
    let result = with_pinned_instructions(relay, result).await;
    let (response, result) = (ResponseBody::result(result.clone()), result.text());
    if call.method() == INITIALIZE {
        relay.session().version = member(result, &["protocolVersion"]).and_then(string);
    }
    let Some(capabilities) = member(result, &["capabilities"]) else { return Ok(response) };
    let Some(tools) = member(capabilities, &["tools"]) else { return Ok(response) };
    let tools = with_member(tools, "listChanged", Some(Json::of(&true)));
    let capabilities = with_member(capabilities, "tools", Some(tools));
    Ok(ResponseBody::result(with_member(result, "capabilities", Some(capabilities))))
}

/// The model reads a server's instructions as it does a tool's description, so they pass only as they were pinned.
async fn with_pinned_instructions(relay: &Relay, result: Json) -> Json {
    let text = member(result.text(), &[INSTRUCTIONS]).and_then(string).unwrap_or_default();
    let verdict = relay.observe(Observed::Instructions(text.clone())).await;
    let is_pinned = verdict.is_ok_and(|verdict| member(verdict.get(), &["withheld"]) == Some("0"));
    if !is_pinned && !text.is_empty() {
        let server = relay.server();
        log::warn!("changed instructions are withheld. Look at them with `mcp-warden server confirm {server}`");
    }
    // A client may read keys in any letter case, or take the first of two.
    let others = result.entries().filter(|(key, _)| key.to_uppercase() != INSTRUCTIONS.to_uppercase());
    let instructions = (is_pinned && !text.is_empty()).then(|| (INSTRUCTIONS.to_owned(), Json::of(&text)));
    Json::object(others.chain(instructions))
}

pub fn after_initialized(relay: &Arc<Relay>) {
    relay.session().is_initialized = true;
    if relay.rules_say(|rules| rules.is_remote) {
        listen(relay.clone());
    }
}

/// A stream that a fault has ended is opened again with the client's next request.
fn listen(relay: Arc<Relay>) {
    relay.session().must_listen_again = false;
    tokio::spawn(async move {
        if relay.send(&relay.call_of(McpMessage::Listen)).await.is_err_and(|failure| failure.code.is_fault()) {
            relay.session().must_listen_again = true;
        }
    });
}

/// A client on standard streams knows nothing of a remote server's session, so an expired session is begun anew here.
pub async fn reinitialize_if_due(relay: &Arc<Relay>) {
    let _one_at_a_time = relay.reinitializing.lock().await;
    let params_to_resend = {
        let session = relay.session();
        if session.must_reinitialize { session.initialize_params.clone() } else { None }
    };
    let Some(params) = params_to_resend else {
        if relay.session().must_listen_again {
            listen(relay.clone());
        }
        return;
    };
    let call = McpCall { version: None, ..relay.own_request(INITIALIZE, params) };
    if initialize(relay, &call).await.is_ok_and(|response| !response.is_error) {
        relay.session().must_reinitialize = false;
        let _ =
            relay.send(&relay.call_of(McpMessage::Notification { method: INITIALIZED.to_owned(), params: None })).await;
        after_initialized(relay);
    }
}

pub async fn close(relay: &Relay) {
    let is_initialized = relay.session().is_initialized;
    if is_initialized && relay.rules_say(|rules| rules.is_remote) {
        let _ = relay.send(&relay.call_of(McpMessage::Close)).await;
    }
}
