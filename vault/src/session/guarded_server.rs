//! A session's guarded server: the way to it, and which of its tools the client may have.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use channel::Sender;
use futures_util::future::BoxFuture;
use policy::{Allow, Approval, Checked, McpKind, Request, Server, guard_name};
use protocol::mcp::{FromServer, ToolDefinition};
use protocol::message::ToBroker;
use protocol::text::{clip, visible};
use redact::Redacted;
use state::audit::{Control, Decision, Log, Position, Record};
use state::home::Home;
use state::keys::Keys;
use state::pins::{self, Pins, ToolPins, Tools};
use state::seals::Seals;
use state::staged::ReadGuard;
use upstream::{Listener, ServerLink, locked};

use crate::process::vault::Vault;
use crate::rules::loaded_preset::LoadedPreset;
use crate::rules::snapshot::Snapshot;
use protocol::failure::Failure;

const LOOK_EVERY: Duration = Duration::from_secs(1);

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
        let said = match is_its_words.then(|| self.vault.log.lock(None)) {
            None | Some(Ok(None)) => said,
            // The lock itself ends the open requests.
            Some(Ok(Some(_))) => return Box::pin(async {}),
            Some(Err(_)) => FromServer::Withheld,
        };
        // Marks and escapes can make a message too long for a frame.
        let frame = ToBroker::FromServer(said);
        let sent = self.broker.send(&frame).or_else(|_| {
            let text = match &frame {
                ToBroker::FromServer(FromServer::Message(message)) => message.get(),
                ToBroker::FromServer(FromServer::Text(line)) => line,
                _ => "",
            };
            self.broker.send(&ToBroker::FromServer(FromServer::too_long(text.as_bytes())))
        });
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
                fix: Some(format!("mcp-warden server confirm {name}")),
                ..Failure::refused(format!(
                    "the tool `{shown}` is withheld: it is new or has changed since the user confirmed it"
                ))
            }),
        }
    }

    /// For a call of a tool: waits until a new list has been taken.
    pub async fn list_again_for(&self, checked: &Checked) -> Result<()> {
        match checked.request() {
            Request::Mcp(request) if let (McpKind::Tool, Some(id)) = (request.kind, &request.id) => {
                self.link.list_tools_anew(id).await
            }
            _ => Ok(()),
        }
    }

    /// Runs beside the session. The session itself goes on, to tell the client why its calls are refused.
    pub async fn end_once_taken_away(&self, vault: &Vault) -> Infallible {
        let mut looked_at = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let generation = vault.log.generation().ok();
            if generation != looked_at
                && let Ok(is_taken_away) = self.is_taken_away(vault).await
            {
                if is_taken_away {
                    self.link.end_local_server();
                    return std::future::pending().await;
                }
                looked_at = generation;
            }
        }
    }

    /// Whether the owner has removed or denied the server, or has removed a secret that it was started with.
    async fn is_taken_away(&self, vault: &Vault) -> Result<bool> {
        let (snapshot, rules) = (vault.snapshot().await?, guard_name(&self.name));
        let is_allowed =
            |guard: &Arc<LoadedPreset>| !snapshot.is_withdrawn(guard) && guard.preset.rules.approval != Approval::Deny;
        if !snapshot.catalog.get(&rules).is_some_and(is_allowed) {
            return Ok(true);
        }
        let entries = snapshot.catalog.servers.iter().filter(|server| server.name == self.name);
        let secrets: Vec<String> = entries.flat_map(Server::secrets).collect();
        Ok(!vault.missing_secrets(&snapshot, secrets.iter().map(String::as_str).collect()).await?.is_empty())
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
        let (snapshot, guard) = self.in_force(vault).await?;
        let (home, name, keys, seen) = (vault.home.clone(), self.name.clone(), snapshot.keys.clone(), tools.clone());
        let is_first = snapshot.pins.as_ref().is_some_and(|pins| pins.tools == ToolPins::Awaited) && !tools.is_empty();
        let storing = move || {
            pins::note_seen(&home, &name, &seen)?;
            if is_first { pin_first(&home, &name, &keys, First::List(seen)) } else { Ok(()) }
        };
        tokio::task::spawn_blocking(storing).await.map_err(anyhow::Error::new)??;
        let snapshot = vault.snapshot().await?;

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

    /// Takes note of the instructions in the server's greeting, and says whether they are withheld.
    pub async fn take_instructions(&self, vault: &Vault, text: String) -> Result<Redacted, Failure> {
        let (snapshot, _) = self.in_force(vault).await?;
        let (home, name, keys, seen) = (vault.home.clone(), self.name.clone(), snapshot.keys.clone(), text.clone());
        let is_first = snapshot.pins.as_ref().is_some_and(|pins| pins.instructions.is_none());
        let storing = move || {
            pins::note_instructions(&home, &name, &seen)?;
            if is_first { pin_first(&home, &name, &keys, First::Instructions(seen)) } else { Ok(()) }
        };
        tokio::task::spawn_blocking(storing).await.map_err(anyhow::Error::new)??;
        let is_pinned = vault.snapshot().await?.pins.as_ref().is_some_and(|pins| pins.instructions == Some(text));
        Ok(Redacted::object([("withheld", Some(Redacted::number(i64::from(!is_pinned))))]))
    }

    async fn in_force(&self, vault: &Vault) -> Result<(Arc<Snapshot>, Arc<LoadedPreset>), Failure> {
        let snapshot = vault.snapshot().await?;
        let guard = snapshot.catalog.find(&guard_name(&self.name)).map_err(Failure::refused)?.clone();
        snapshot.check_in_force(&guard)?;
        snapshot.check_confirmed(&guard)?;
        Ok((snapshot, guard))
    }
}

/// What a server that the owner has confirmed says for the first time.
enum First {
    List(Tools),
    Instructions(String),
}

fn pin_first(home: &Home, server: &str, keys: &Keys, first: First) -> Result<()> {
    let _one_at_a_time = home.lock("pins")?;
    let log = Log::new(home);
    let guard = ReadGuard::acquire(home)?;
    let seals = Seals::in_force(&guard, &log.narrowings(keys, &Position::default())?)?;
    drop(guard);
    let Some(mut pins) = Pins::read(home, server, &seals, keys)? else { return Ok(()) };
    let (action, summary) = match first {
        First::List(tools) if pins.tools == ToolPins::Awaited => {
            let summary = format!("the first list is pinned (tools: {})", tools.len());
            pins.tools = ToolPins::Pinned(tools);
            (Control::PinTools, summary)
        }
        First::Instructions(text) if pins.instructions.is_none() => {
            let summary = format!("the first instructions are pinned (bytes: {})", text.len());
            pins.instructions = Some(text);
            (Control::PinInstructions, summary)
        }
        // Another session has been first.
        First::List(_) | First::Instructions(_) => return Ok(()),
    };
    let record = Record::control(action, &guard_name(server), &summary).decided(Decision::Auto);
    log.append(record.with_seal(&pins.write(home, server, keys)?), Some(keys)).map(drop)
}
