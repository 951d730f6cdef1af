//! Listing and calling a wrapped server's tools. The vault says which tools are allowed and pinned.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use protocol::failure::Failure;
use protocol::json::Json;
use protocol::limits::{SERVER_TOOLS, SERVER_TOOLS_BYTES};
use protocol::mcp::{Ending, McpCall, Params};
use protocol::pins::Observed;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::handshake;
use super::message::{Message, ResponseBody, member, raw, with_member};
use super::relay::Relay;
use super::requests::RequestEvent;
use super::tool_list::{ToolList, mirrored_arguments};

pub const LIST_CHANGED: &str = "notifications/tools/list_changed";
const MOST_PAGES: usize = 500;

#[derive(Deserialize)]
struct PinVerdict {
    offered: HashSet<String>,
    withheld: usize,
}

/// The client gets all the server's pages as one, since a list is pinned whole.
pub async fn list(relay: &Relay, request: &McpCall) -> Result<ResponseBody, Failure> {
    if request.param("cursor").is_some_and(|cursor| cursor.get() != "null") {
        return Err(Failure::refused("the list of tools has one page, so leave `cursor` out"));
    }
    list_anew(relay, request.param("_meta"), &mut *relay.tools.lock().await).await
}

/// A client may call a tool that it knows from an earlier session. Its pin is checked all the same.
pub async fn call(relay: &Arc<Relay>, mut call: McpCall) -> Result<ResponseBody, Failure> {
    let name = call.name().unwrap_or_default();
    let mut known = relay.tools.lock().await;
    let mut later_changes = relay.tool_changes.subscribe();
    let changes = *later_changes.borrow_and_update();
    if !known.as_ref().is_some_and(|list| list.after_changes == changes && list.get(&name).is_some()) {
        let listed = list_anew(relay, call.param("_meta"), &mut known).await;
        // If the listing was refused, the call is refused too, and goes on record so. Any other failure is the server's.
        match listed {
            Err(failure) if failure.code.is_fault() => return Err(failure),
            Ok(response) if response.is_error => return Ok(response),
            _ => {}
        }
    }
    if relay.rules_say(|rules| rules.is_remote) {
        call.mirrored = known.as_ref().and_then(|list| list.get(&name)).map(mirrored_arguments).unwrap_or_default();
    }
    drop(known);
    tokio::select! {
        response = relay.request(&call) => response,
        never = follow_changes(relay, &call, later_changes), if relay.asks_the_owner(&name) => match never {},
    }
}

/// After a yes, the call of this id is sent only once the server has described its tool anew.
pub async fn list_for_the_vault(relay: Arc<Relay>, id: String) {
    let meta = relay.requests.meta_of(&id);
    let mut listed = list_anew(&relay, meta.as_deref(), &mut *relay.tools.lock().await).await;
    // A remote server may have forgotten the session while the prompt was open.
    if listed.is_err() && relay.session().must_reinitialize {
        handshake::reinitialize_if_due(&relay).await;
        listed = list_anew(&relay, meta.as_deref(), &mut *relay.tools.lock().await).await;
    }
    let is_listed = listed.is_ok_and(|response| !response.is_error);
    let ending = if is_listed { Ending::ToolsListed } else { Ending::ToolsNotListed };
    relay.requests.notify(&id, RequestEvent::Listing(ending));
}

/// Lists the tools at each change, so that `server tools` and `server confirm` show it while the owner is deciding.
async fn follow_changes(relay: &Arc<Relay>, call: &McpCall, mut changes: watch::Receiver<u64>) -> Infallible {
    while changes.changed().await.is_ok() {
        let (relay, call) = (relay.clone(), call.clone());
        // The listing has a task of its own, so that the call's end does not break it off.
        let listing = async move { drop(list_anew(&relay, call.param("_meta"), &mut *relay.tools.lock().await).await) };
        let _ = tokio::spawn(listing).await;
    }
    std::future::pending().await
}

async fn list_anew(
    relay: &Relay,
    meta: Option<&RawValue>,
    known: &mut Option<ToolList>,
) -> Result<ResponseBody, Failure> {
    *known = None;
    let mut list = ToolList { after_changes: *relay.tool_changes.borrow(), ..ToolList::default() };
    let mut params = list_params(meta, None);
    let mut bytes = 0;
    for _ in 0..MOST_PAGES {
        let response = relay.request(&relay.own_request("tools/list", params)).await?;
        if response.is_error {
            return Ok(response);
        }
        let page = Json::parse(response.value.get()).ok_or_else(|| Failure::fault(Ending::Unreadable.cause()))?;
        list.add_page(member(page.text(), &["tools"]).unwrap_or("[]"));
        bytes += page.text().len();
        if list.tools.len() > SERVER_TOOLS || bytes > SERVER_TOOLS_BYTES {
            break;
        }
        match member(page.text(), &["nextCursor"]).filter(|cursor| !matches!(*cursor, "null" | "\"\"")) {
            Some(cursor) => params = list_params(meta, Some(cursor)),
            None => {
                let offered = offered_of(relay, &list).await?;
                *known = Some(list);
                return Ok(ResponseBody::result(as_one_page(&page, offered)));
            }
        }
    }
    Err(Failure::fault(format!(
        "the server's list of tools is over the limit of {MOST_PAGES} pages, {SERVER_TOOLS} tools or {SERVER_TOOLS_BYTES} bytes"
    )))
}

/// The params of our own `tools/list`. They keep the client's `_meta`, which may name the client and its revision.
fn list_params(meta: Option<&RawValue>, cursor: Option<&str>) -> Params {
    let meta = meta.map(|meta| ("_meta", with_member(meta.get(), "progressToken", None)));
    let cursor = cursor.map(|cursor| ("cursor", Json::from_edited(cursor.to_owned())));
    meta.into_iter().chain(cursor).map(|(key, value)| (key.to_owned(), raw(value))).collect()
}

async fn offered_of(relay: &Relay, list: &ToolList) -> Result<Json, Failure> {
    let verdict = relay.observe(Observed::Tools(list.definitions())).await?;
    let verdict: PinVerdict = serde_json::from_str(verdict.get()).map_err(|error| Failure::fault(error.to_string()))?;
    if verdict.withheld > 0 {
        let (count, server) = (verdict.withheld, relay.server());
        log::warn!(
            "new or changed tools are withheld ({count}). Look at them with `mcp-warden server confirm {server}`"
        );
    }
    Ok(Json::array(list.tools.iter().filter(|(name, _)| verdict.offered.contains(name)).map(|(_, tool)| tool.clone())))
}

/// Only known members are kept: a client that ignores letter case would find unchecked tools under `Tools`.
fn as_one_page(last_page: &Json, tools: Json) -> Json {
    let mut members = vec![("tools".to_owned(), tools)];
    for (key, value) in last_page.entries() {
        match key.as_str() {
            "_meta" | "resultType" | "cacheScope" => members.push((key, value)),
            // The rules can change at any time.
            "ttlMs" => members.push((key, Json::of(&0))),
            _ => {}
        }
    }
    Json::object(members)
}

/// Tells the client whenever the owner has changed the rules or the pins.
pub async fn announce_changes(relay: Arc<Relay>) {
    let mut offers = relay.vault.offers();
    while offers.changed().await.is_ok() {
        let (is_initialized, subscription) = {
            let session = relay.session();
            (session.is_initialized, session.subscription.clone())
        };
        if is_initialized || subscription.is_some() {
            let meta = subscription
                .map(|id| Json::object([("io.modelcontextprotocol/subscriptionId", Json::from_edited(id))]));
            let params = meta.map(|meta| raw(Json::object([("_meta", meta)])));
            relay.send_to_client(&Message::Notification { method: LIST_CHANGED.to_owned(), params }).await;
        }
    }
}
