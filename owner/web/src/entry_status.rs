//! Whether each preset and server can be used as it is written, and what its owner could do about it.

use std::collections::HashMap;
use std::sync::Arc;

use admin::{Catalog, LoadedPreset, ToolState};
use jiff::{SignedDuration, Timestamp};
use policy::{Approval, EntryId, Server};
use protocol::text::{shell_word, some_of};

use super::seal_check::Sealed;
use super::visit::Visit;

const SOON: SignedDuration = SignedDuration::from_hours(72);

/// The status of one preset or server.
pub struct EntryStatus<'a> {
    /// The name that the log uses, where a server is `server/NAME`.
    pub name: String,
    /// `None` for a disabled entry, and for a server whose rules did not load.
    pub rules: Option<&'a LoadedPreset>,
    pub server: Option<&'a Server>,
    /// Whether the entry's `approval` is known to be what a call would get.
    pub is_in_force: bool,
    pub concerns: Vec<Concern>,
}

pub struct Concern {
    /// The text of the concern's tag.
    pub word: &'static str,
    pub text: String,
    pub fix: Option<String>,
}

pub struct EntryStatuses<'a> {
    pub all: Vec<EntryStatus<'a>>,
    /// The error says why the seals could not be checked.
    pub sealed: Result<Arc<Sealed>, String>,
}

impl<'a> EntryStatuses<'a> {
    pub fn read(visit: &Visit<'_>, catalog: &'a Catalog) -> Self {
        let sealed = visit.sealed(catalog);
        // Without the log, a revoked preset is still seen to have expired.
        let revocations = visit.log().and_then(|log| log.revocations()).unwrap_or_default();
        let known = sealed.as_deref().ok();
        let mut all = Vec::new();
        all.extend(catalog.presets().map(|loaded| of_preset(loaded, known, &revocations)));
        all.extend(catalog.servers.iter().map(|server| of_server(catalog, server, known)));
        all.extend(catalog.disabled.iter().map(|disabled| of_disabled(disabled.name.clone(), &disabled.problem)));
        for server in &catalog.disabled_servers {
            all.push(of_disabled(EntryId::server(&server.name).to_string(), &server.problem));
        }
        Self { all, sealed }
    }
}

fn of_preset<'a>(
    loaded: &'a LoadedPreset,
    sealed: Option<&Sealed>,
    revocations: &HashMap<String, Timestamp>,
) -> EntryStatus<'a> {
    let name = loaded.name().to_owned();
    let is_confirmed = sealed.map(|sealed| sealed.confirmed.contains(&name));
    let is_denied = loaded.preset.rules.approval == Approval::Deny;
    let ends = || loaded.with_bastions().filter_map(|link| Some((link.name(), link.preset.rules.expires_at?)));
    let has_ended = ends().any(|(_, end)| end <= Timestamp::now());

    let mut concerns = Vec::new();
    for (link, end) in ends() {
        let subject = if link == name { "It".to_owned() } else { format!("Its bastion {link}") };
        concerns.extend(expiry_concern(&subject, link, end, revocations.get(link)));
    }
    if is_confirmed == Some(false) && !is_denied && !has_ended {
        concerns.push(Concern {
            word: "unconfirmed",
            text: "It is new or changed, and no call runs unasked by these rules until you confirm them.".to_owned(),
            fix: Some(format!("mcp-warden preset confirm {}", shell_word(&name))),
        });
    }
    let is_in_force = is_denied || (is_confirmed == Some(true) && !has_ended);
    EntryStatus { name, rules: Some(loaded), server: None, is_in_force, concerns }
}

fn expiry_concern(subject: &str, preset: &str, end: Timestamp, revoked_at: Option<&Timestamp>) -> Option<Concern> {
    let now = Timestamp::now();
    let (word, verb, time) = match revoked_at {
        Some(revoked_at) if end <= *revoked_at => ("revoked", "was revoked", *revoked_at),
        _ if end <= now => ("expired", "expired", end),
        _ if end <= now + SOON => ("expires soon", "expires", end),
        _ => return None,
    };
    Some(Concern {
        word,
        text: format!("{subject} {verb} at {} UTC.", time.strftime("%F %T")),
        fix: Some(format!("mcp-warden preset grant {} --for 7d", shell_word(preset))),
    })
}

fn of_server<'a>(catalog: &'a Catalog, server: &'a Server, sealed: Option<&Sealed>) -> EntryStatus<'a> {
    let name = EntryId::server(&server.name).to_string();
    let is_confirmed = sealed.map(|sealed| sealed.confirmed.contains(&name));
    let confirm = Some(format!("mcp-warden server confirm {}", server.name));

    let mut concerns = Vec::new();
    if let Err(error) = admin::resolve_server(catalog, &server.name) {
        concerns.push(Concern { word: "cannot start", text: format!("{error:#}"), fix: None });
    } else if is_confirmed == Some(false) {
        let text = "It is new or changed, and gets no secret until you confirm it.".to_owned();
        concerns.push(Concern { word: "unconfirmed", text, fix: confirm.clone() });
    }
    let tools = sealed.and_then(|sealed| sealed.tools.get(&name)).into_iter().flatten();
    let withheld: Vec<_> = tools.filter(|(_, state)| matches!(state, ToolState::New | ToolState::Changed)).collect();
    if !withheld.is_empty() {
        let text = format!("New or changed: {}.", some_of(withheld.iter().map(|(tool, _)| tool), 5));
        concerns.push(Concern { word: "tools withheld", text, fix: confirm });
    }
    let rules = catalog.rules_of(&EntryId::server(&server.name)).map(Arc::as_ref);
    EntryStatus { name, rules, server: Some(server), is_in_force: is_confirmed == Some(true), concerns }
}

fn of_disabled<'a>(name: String, problem: &str) -> EntryStatus<'a> {
    let concern = Concern { word: "disabled", text: format!("Mend it in config.toml: {problem}"), fix: None };
    EntryStatus { name, rules: None, server: None, is_in_force: false, concerns: vec![concern] }
}
