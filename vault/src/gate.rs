//! The one way from a call to a secret:
//! `Operation` → `Checked` → [`Authorized`] → [`Recorded`] → [`Permit`] → secret read → sent → `Redacted`.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::Timestamp;
use protocol::config::Approval;
use protocol::message::Call;
use protocol::operation::{Action, Operation};
use protocol::policy::{self, Checked};
use protocol::prompt::Prompt;

use crate::approval::{Granted, Question};
use crate::audit::{Decision, Record};
use crate::catalog::Entry;
use crate::locked;
use crate::owner::Yes;
use crate::permit::Permit;
use crate::redact::{Redacted, Redactor};
use crate::report;
use crate::row::Row;
use crate::session::Session;
use crate::standing::Standing;
use crate::stop::Stop;
use crate::upstream::{self, Outcome};
use crate::watch::Watch;

/// The policy or the owner has said yes. Only this file makes one.
struct Authorized {
    standing: Arc<Standing>,
    decision: Decision,
    via_event: Option<i64>,
}

/// An authorized call whose start is on record. Only this file makes one, and a [`Permit`] needs it.
pub(crate) struct Recorded(Authorized, Watch, std::time::Duration);

impl Recorded {
    pub fn into_parts(self) -> (Arc<Standing>, Watch, std::time::Duration) {
        (self.0.standing, self.1, self.2)
    }
}

struct Gate<'a> {
    session: &'a Arc<Session>,
    call: &'a Call,
    row: Row,
    redactor: &'a Mutex<Redactor>,
}

/// Takes one call all the way. The error is the message for the agent.
pub(crate) async fn pass(session: &Arc<Session>, call: &Call, row: Row) -> Result<Redacted, Redacted> {
    let redactor = Mutex::default();
    let mut gate = Gate { session, call, row, redactor: &redactor };
    match gate.run().await {
        Ok(Outcome { result, status }) => {
            gate.row.settle(Decision::Auto, Ok(status));
            Ok(result)
        }
        Err(Stop { decision, reason }) => {
            let redactor = locked(&redactor);
            let reason = protocol::text::clip(&redactor.scrub(&reason), 8 << 10);
            gate.row.settle(decision, Err(reason.clone()));
            Err(Redacted::clean_text(&reason))
        }
    }
}

impl<'a> Gate<'a> {
    async fn run(&mut self) -> Result<Outcome, Stop> {
        self.call.operation.check_size().map_err(Stop::refused)?;
        let vault = &*self.session.vault;
        match &self.call.operation {
            // These two work while locked, and never wait for the store.
            Operation::Status => Ok(self.unrecorded(&report::status(vault)?)),
            Operation::Lock { reason } => {
                let (client, uid) = (Some(self.call.client.clone()), self.session.caller.uid);
                let (record, home) = (Record { client, uid, ..Record::lock(reason) }, vault.home.clone());
                // On another thread, since it waits for this one to end its calls.
                let locking = tokio::task::spawn_blocking(move || crate::admin::record_lock(&home, record));
                locking.await.map_err(anyhow::Error::from)??;
                Ok(self.unrecorded(&report::status(vault)?))
            }
            Operation::ListPresets => {
                let listing = report::presets(vault, self.refresh().await?).await;
                Ok(self.unrecorded(&listing))
            }
            Operation::GetSecret { name } => self.reveal(name).await,
            Operation::Use { preset, action } => self.use_preset(preset, action).await,
            Operation::Malformed { problem, .. } => self.refresh().await.and(Err(Stop::refused(problem))),
        }
    }

    fn unrecorded(&mut self, report: &serde_json::Value) -> Outcome {
        self.row.discard();
        Outcome { result: Redactor::default().json(protocol::shape::Json::of(report)), status: 200 }
    }

    /// Catches up with the log and the store, and stops if locked. A closed store is the inner error:
    /// it fails only what needs it, so that a refusal still gives its own reason.
    async fn refresh(&mut self) -> Result<Result<Arc<Standing>>, Stop> {
        let standing = self.session.vault.standing().await;
        self.row.standing = standing.as_ref().ok().cloned();
        self.session.check_lock(standing.as_ref().ok().map(|standing| &standing.keys))?;
        Ok(standing)
    }

    async fn use_preset(&mut self, name: &str, action: &Action) -> Result<Outcome, Stop> {
        let standing = self.refresh().await?;
        let entry = self.session.vault.catalog.find(name).map_err(Stop::refused)?;
        let checked = policy::check(&entry.preset.rules, action, Timestamp::now()).map_err(|refusal| {
            Stop::new(if refusal.denied { Decision::Denied } else { Decision::Refused }, refusal.reason)
        })?;
        if self.call.refused_early {
            return Err(Stop::refused("the broker refused this call"));
        }
        let (authorized, opens_window) = self.authorize(entry, &checked, standing?).await?;
        let (permit, record) = self.record(authorized, Some(entry))?;
        if opens_window {
            self.session.approvals.open_window(entry, action.tool(), record, permit.standing.mark);
        }
        Ok(permit.watch.clone().guard(upstream::send(&permit, entry, &checked)).await??)
    }

    /// Also says whether the owner opened the preset's window.
    async fn authorize(
        &mut self,
        entry: &Arc<Entry>,
        checked: &Checked,
        standing: Arc<Standing>,
    ) -> Result<(Authorized, bool), Stop> {
        still_stands(entry, &standing)?;
        let (sealed, tool) = (standing.is_sealed(entry), self.call.operation.tool());
        if sealed && checked.approval() == Approval::Auto {
            return Ok((Authorized { standing, decision: Decision::Auto, via_event: None }, false));
        }
        if let Some(record) = self.session.approvals.window(self.session, &standing, entry, tool) {
            return Ok((Authorized { standing, decision: Decision::Windowed, via_event: Some(record) }, false));
        }
        self.require_secrets(&standing, entry.preset.secrets()).await?;
        if let Some(reason) = self.session.vault.log.rate_refusal(entry.preset.name(), entry.preset.rate_limit)? {
            return Err(Stop::refused(reason));
        }
        let scrub = |text: &str| self.session.vault.scrub_for_owner(&standing, Some(entry), text);
        let prompt = Prompt::for_call(&entry.preset, checked, sealed, &self.call.client, &scrub);
        let identity = serde_json::to_vec(&(entry.preset.name(), checked.request())).map_err(anyhow::Error::from)?;
        let (granted, standing) = self.ask(&identity, prompt, Some(entry), standing).await?;
        still_stands(entry, &standing)?;
        Ok(match granted {
            Granted::ByOwner(yes) => {
                (Authorized { standing, decision: Decision::Approved, via_event: None }, yes == Yes::ForWindow)
            }
            Granted::ByWindow(record) => {
                (Authorized { standing, decision: Decision::Windowed, via_event: Some(record) }, false)
            }
        })
    }

    /// Asks, and then checks the lock again: much can happen while a prompt is open.
    async fn ask(
        &mut self,
        identity: &[u8],
        prompt: Prompt,
        entry: Option<&Arc<Entry>>,
        standing: Arc<Standing>,
    ) -> Result<(Granted, Arc<Standing>), Stop> {
        let identity = crate::digest(&[self.call.operation.tool().as_bytes(), identity]);
        let question = Question { identity, prompt, entry: entry.cloned(), standing };
        let granted = self.session.approvals.obtain(self.session, self.call, question).await;
        let standing = self.refresh().await?;
        Ok((granted?, standing?))
    }

    /// The owner is not asked about a call that could only fail.
    async fn require_secrets(&self, standing: &Standing, names: Vec<&str>) -> Result<(), Stop> {
        let missing = self.session.vault.missing_secrets(standing, names).await?;
        missing.into_iter().next().map_or(Ok(()), |(_, cure)| Err(Stop::new(Decision::Failed, cure)))
    }

    fn record(&mut self, authorized: Authorized, entry: Option<&Arc<Entry>>) -> Result<(Permit<'a>, i64), Stop> {
        let watch = Watch::begin(&self.session.vault, authorized.standing.mark, entry)?;
        let limit = entry.and_then(|entry| entry.preset.rate_limit);
        let probe_time = upstream::probe_time(entry.and_then(|entry| entry.preset.timeout));
        let record = self.row.start(authorized.decision, authorized.via_event, limit)?;
        Ok((Permit::new(Recorded(authorized, watch, probe_time), self.session, self.call.id, self.redactor), record))
    }

    async fn reveal(&mut self, name: &str) -> Result<Outcome, Stop> {
        let standing = self.refresh().await??;
        self.check_revealable(name, &standing)?;
        self.require_secrets(&standing, vec![name]).await?;
        let prompt = Prompt::for_secret(name, &self.call.client, &|text| {
            self.session.vault.scrub_for_owner(&standing, None, text)
        });
        let (_, standing) = self.ask(name.as_bytes(), prompt, None, standing).await?;
        self.check_revealable(name, &standing)?;
        let (permit, _) = self.record(Authorized { standing, decision: Decision::Approved, via_event: None }, None)?;
        let secret = permit.watch.clone().guard(permit.secret(name)).await??;
        // A secret's command may have taken a while.
        let standing = self.refresh().await??;
        self.check_revealable(name, &standing)?;
        locked(&self.session.vault.revealed).insert(name.to_owned());
        let value = Redacted::revealed(&secret);
        Ok(Outcome { result: Redacted::object([("value", Some(value))]), status: 200 })
    }

    fn check_revealable(&self, name: &str, standing: &Standing) -> Result<(), Stop> {
        let mut users =
            self.session.vault.catalog.entries.iter().filter(|entry| entry.preset.secrets().contains(&name));
        let is_a_servers =
            self.session.vault.catalog.servers.iter().any(|server| server.secrets().any(|secret| secret == name));
        if self.call.refused_early || !(is_a_servers || users.any(|entry| still_stands(entry, standing).is_ok())) {
            return Err(Stop::refused("only a secret that a current preset or a wrapped server uses can be asked for"));
        }
        Ok(())
    }
}

/// Checked before a prompt, while it is open, and after it.
pub(crate) fn still_stands(entry: &Entry, standing: &Standing) -> Result<(), Stop> {
    entry.preset.rules.check_expiry(Timestamp::now()).map_err(Stop::refused)?;
    if standing.is_withdrawn(entry) {
        let name = entry.preset.name();
        return Err(Stop::refused(format!(
            "the user revoked, denied or removed preset `{name}`. If it is back, restart this server"
        )));
    }
    entry.through.as_ref().map_or(Ok(()), |bastion| still_stands(bastion, standing))
}
