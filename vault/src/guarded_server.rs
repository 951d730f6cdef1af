//! A session's guarded server: the way to it, and which of its tools the client may have.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use channel::Sender;
use futures_util::future::BoxFuture;
use policy::{Allow, Checked, McpKind, Request, guard_name};
use protocol::mcp::{FromServer, ToolDefinition};
use protocol::message::ToBroker;
use protocol::text::{clip, visible};
use redact::Redacted;
use state::audit::{Control, Decision, Log, Position, Record};
use state::home::Home;
use state::keys::Keys;
use state::pins::{self, Pins, Tools};
use state::seals::Seals;
use upstream::{Listener, ServerLink, locked};

use crate::failure::Failure;
use crate::snapshot::Snapshot;
use crate::vault::Vault;

pub(crate) struct GuardedServer {
    pub name: String,
    pub link: ServerLink,
    /// As the server last listed them in this session.
    seen: Mutex<Tools>,
    /// Those of them that say so.
    only_read: Mutex<HashSet<String>>,
}

/// The broker, as the one who hears the server.
pub(crate) struct ToItsBroker {
    pub broker: Sender<ToBroker>,
    pub vault: Arc<Vault>,
}

impl Listener for ToItsBroker {
    fn hear(&self, said: FromServer) -> BoxFuture<'_, ()> {
        let is_its_words = matches!(said, FromServer::Message(_) | FromServer::Text(_));
        if is_its_words && matches!(self.vault.log.lock(None), Ok(Some(_))) {
            return Box::pin(async {});
        }
        // Marks and escapes can make a message too long for a frame.
        let sent = self
            .broker
            .send(&ToBroker::FromServer(said))
            .or_else(|_| self.broker.send(&ToBroker::FromServer(FromServer::TooLong)));
        Box::pin(sent.expect("this frame is short").wait())
    }
}

impl GuardedServer {
    pub fn new(name: &str, link: ServerLink) -> Self {
        Self { name: name.to_owned(), link, seen: Mutex::default(), only_read: Mutex::default() }
    }

    /// A tool can be called only while the server describes it as it was pinned.
    pub fn check_pinned(&self, snapshot: &Snapshot, checked: &Checked) -> Result<(), Failure> {
        let tool = match checked.request() {
            Request::Mcp(request) if request.kind == McpKind::Tool => &request.name,
            _ => return Ok(()),
        };
        let (name, shown) = (&self.name, visible(&clip(tool, 100)));
        match locked(&self.seen).get(tool) {
            None => Err(Failure::refused(format!("server `{name}` has no tool `{shown}`"))),
            seen if seen == snapshot.pins.as_ref().and_then(|pins| pins.get(tool)) => Ok(()),
            _ => Err(Failure {
                cure: Some(format!("mcp-warden server confirm {name}")),
                ..Failure::refused(format!(
                    "the tool `{shown}` is withheld: it is new or has changed since the user confirmed it"
                ))
            }),
        }
    }

    pub fn says_it_only_reads(&self, checked: &Checked) -> bool {
        matches!(checked.request(), Request::Mcp(request) if locked(&self.only_read).contains(&request.name))
    }

    /// Takes note of the server's whole list, and gives the names of the tools that the client may have.
    pub async fn take_list(&self, vault: &Vault, listed: Vec<ToolDefinition>) -> Result<Redacted, Failure> {
        let mut tools = Tools::new();
        *locked(&self.only_read) = listed.iter().filter(|tool| tool.only_reads).map(|tool| tool.name.clone()).collect();
        for ToolDefinition { name, pinned_text, .. } in listed {
            // Two tools of one name are pinned as one, so neither can change unseen.
            tools.entry(name).and_modify(|earlier| *earlier += &format!("\n{pinned_text}")).or_insert(pinned_text);
        }
        let mut snapshot = vault.snapshot().await?;
        let guard = snapshot.catalog.find(&guard_name(&self.name)).map_err(Failure::refused)?.clone();
        snapshot.check_in_force(&guard)?;
        snapshot.check_confirmed(&guard)?;
        let (home, name, keys, seen) = (vault.home.clone(), self.name.clone(), snapshot.keys.clone(), tools.clone());
        let is_first = snapshot.pins == Some(Pins::Awaited) && !tools.is_empty();
        let storing = move || {
            if is_first { pin_first_list(&home, &name, &keys, seen) } else { pins::note_seen(&home, &name, &seen) }
        };
        tokio::task::spawn_blocking(storing).await.map_err(anyhow::Error::new)??;
        snapshot = vault.snapshot().await?;

        let rules = &guard.preset.rules;
        let is_allowed = |tool: &str| matches!(&rules.allow, Allow::Mcp(mcp) if mcp.offers(tool, rules.approval));
        let (mut offered, mut withheld) = (Vec::new(), 0);
        for (tool, text) in tools.iter().filter(|(tool, _)| is_allowed(tool)) {
            if snapshot.pins.as_ref().and_then(|pins| pins.get(tool)) == Some(text) {
                offered.push(Redacted::clean_text(tool));
            } else {
                withheld += 1;
            }
        }
        *locked(&self.seen) = tools;
        Ok(Redacted::object([
            ("offered", Some(Redacted::array(offered))),
            ("withheld", Some(Redacted::number(withheld))),
        ]))
    }
}

fn pin_first_list(home: &Home, server: &str, keys: &Keys, tools: Tools) -> Result<()> {
    let _one_at_a_time = home.lock("pins")?;
    pins::note_seen(home, server, &tools)?;
    let log = Log::new(home);
    let seals = Seals::in_force(home, &log.narrowings(keys, &Position::default())?)?;
    // Another session may have been first.
    if Pins::read(home, server, &seals, keys) == Some(Pins::Awaited) {
        let summary = format!("the first list is pinned (tools: {})", tools.len());
        let record = Record::control(Control::PinTools, &guard_name(server), &summary).decided(Decision::Auto);
        log.append(record.with_seal(&Pins::Pinned(tools).write(home, server, keys)?), Some(keys))?;
    }
    Ok(())
}
