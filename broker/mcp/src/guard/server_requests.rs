//! What a server may ask of the client. Sampling and elicitation pass only where its rules allow them.

use std::collections::BTreeMap;

use policy::McpRules;
use protocol::failure::Failure;
use protocol::json::Json;
use protocol::mcp::Params;
use serde::Deserialize;

use super::message::{ResponseBody, member, raw, with_member};
use super::relay::{ELICITATION, Relay, SAMPLING};

/// Methods that a server may always send. The `tasks/` methods follow up a request that has passed.
const HARMLESS: [&str; 6] = ["ping", "roots/list", "tasks/cancel", "tasks/get", "tasks/list", "tasks/result"];
const CAPABILITIES_IN_META: &str = "io.modelcontextprotocol/clientCapabilities";
/// The code of the error with which a server asks the user to open a link.
const URL_ELICITATION_REQUIRED: i64 = -32042;

/// The requests to the client that a server can put inside a response.
#[derive(Deserialize)]
struct InputRequests {
    #[serde(default, rename = "inputRequests")]
    input_requests: Option<BTreeMap<String, InputRequest>>,
}

#[derive(Deserialize)]
struct InputRequest {
    method: String,
}

#[derive(Deserialize)]
struct Error {
    code: f64,
}

pub fn check_request(relay: &Relay, method: &str) -> Result<(), String> {
    let (is_allowed, key): (fn(&McpRules) -> bool, _) = match method {
        SAMPLING => (|rules| rules.allows_sampling, "allow_sampling"),
        ELICITATION => (|rules| rules.allows_elicitation, "allow_elicitation"),
        _ if HARMLESS.contains(&method) => return Ok(()),
        _ => return Err("the server asked the client for something that is not known, and so does not pass".to_owned()),
    };
    if relay.rules_say(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "`{method}` does not pass from server `{}` to the client. The user can allow it with `{key} = true`",
        relay.server()
    ))
}

pub fn check_response(relay: &Relay, response: &ResponseBody) -> Result<(), Failure> {
    let unreadable = |_| Failure::fault("the server's answer is not one that MCP knows");
    let methods = if response.is_error {
        let error: Error = serde_json::from_str(response.value.get()).map_err(unreadable)?;
        Vec::from_iter((error.code == URL_ELICITATION_REQUIRED as f64).then(|| ELICITATION.to_owned()))
    } else {
        let embedded: InputRequests = serde_json::from_str(response.value.get()).map_err(unreadable)?;
        embedded.input_requests.into_iter().flatten().map(|(_, request)| request.method).collect()
    };
    methods.iter().try_for_each(|method| check_request(relay, method)).map_err(Failure::refused)
}

/// A server is not told that the client could do what would be refused.
pub fn hide_capabilities(relay: &Relay, method: &str, params: &mut Params) {
    for (key, value) in params {
        if key == "capabilities" && method == "initialize" {
            *value = raw(only_allowed(relay, value.get()));
        } else if key == "_meta"
            && let Some(capabilities) = member(value.get(), &[CAPABILITIES_IN_META])
        {
            *value = raw(with_member(value.get(), CAPABILITIES_IN_META, Some(only_allowed(relay, capabilities))));
        }
    }
}

fn only_allowed(relay: &Relay, capabilities: &str) -> Json {
    let mut capabilities = Json::from_edited(capabilities.to_owned());
    for (capability, method) in [("sampling", SAMPLING), ("elicitation", ELICITATION)] {
        if check_request(relay, method).is_err() {
            capabilities = with_member(capabilities.text(), capability, None);
        }
    }
    capabilities
}
