//! The ways in. Each that needs a secret names its subject, and passes the gate.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use config::audit_fields;
use jiff::Timestamp;
use policy::Checked;
use protocol::limits::REASON_BYTES;
use protocol::message::{Call, RefusalNote};
use protocol::operation::{Action, Operation};
use protocol::text::clip;
use redact::Redacted;
use state::home::Home;
use state::lock::Locker;
use upstream::{Reply, Secrets};

use crate::audit::header::AuditHeader;
use crate::gate::authority::Authority;
use crate::gate::dispatch;
use crate::gate::permit::Gate;
use crate::gate::preset_call::PresetCall;
use crate::gate::preview;
use crate::gate::secrets::SecretReader;
use crate::gate::subject::{Confirmed, Subject};
use crate::owner::DeskProcess;
use crate::process::vault::{Ancestor, Prepared, Role, Vault};
use crate::rules::snapshot::Snapshot;
use crate::rules::wrapped_server::WrappedServer;
use crate::session::listing;
use crate::session::state::{Caller, Session};
use crate::session::streams::Streams;
use protocol::failure::Failure;

/// What the agent hears of a failure.
pub(crate) struct Failed {
    pub message: Redacted,
    pub is_fault: bool,
}

/// Takes a broker's call all the way. Only a program's call has `streams`.
pub(crate) async fn answer_call(mut gate: Gate, call: Call, streams: Option<Streams>) -> Result<Redacted, Failed> {
    match run(&mut gate, call, streams).await {
        Ok(reply) => {
            match reply.reported_failure {
                Some(reason) => gate.failed_upstream(reply.status, reason),
                None => gate.succeeded(reply.status),
            }
            Ok(reply.result)
        }
        Err(failure) => Err(fail(gate, failure)),
    }
}

/// Records what the broker refused, and gives the message for the agent. There is nothing in a note to run.
/// `None` if the broker's rules are outdated, so that it must judge the call again.
pub(crate) async fn answer_note(mut gate: Gate, note: RefusalNote) -> Option<Failed> {
    let snapshot = match gate.check_lock().await {
        Ok(snapshot) => snapshot.ok(),
        Err(locked) => return Some(fail(gate, locked)),
    };
    let vault = &gate.session().vault;
    if note.judged_by.is_some_and(|version| version != vault.presets.offer.borrow().version) {
        gate.needs_no_record();
        return None;
    }
    // Only the vault knows why a preset is not on offer.
    let absence = match (vault.catalog().find(&note.preset), snapshot) {
        _ if note.summary.is_none() => None,
        (Err(reason), _) => Some(Failure::refused(reason)),
        (Ok(loaded), Some(snapshot)) => snapshot.check_on_offer(loaded).err(),
        (Ok(_), None) => None,
    };
    Some(fail(gate, absence.unwrap_or_else(|| note.refusal.into())))
}

fn fail(gate: Gate, failure: Failure) -> Failed {
    let failure = Failure { reason: clip(&failure.reason, REASON_BYTES), ..failure };
    gate.failed(&failure);
    // The command comes last, so that nothing else is copied with it.
    let message = match failure.fix {
        Some(fix) => Redacted::clean_text(&format!("{}. To allow it, the user can run: {fix}", failure.reason)),
        None => Redacted::clean_text(&failure.reason),
    };
    Failed { message, is_fault: failure.code.is_fault() }
}

async fn run(gate: &mut Gate, call: Call, streams: Option<Streams>) -> Result<Reply, Failure> {
    call.operation.check_size().map_err(Failure::refused)?;
    let session = gate.session().clone();
    // So that a server which took its broker over would gain nothing but its own tools.
    let is_for_a_server = matches!(
        call.operation,
        Operation::ToolsSeen(_) | Operation::InstructionsSeen(_) | Operation::Use { action: Action::Mcp(_), .. }
    );
    if is_for_a_server != session.server.get().is_some() {
        return Err(Failure::refused("a guarded server's session has that server's calls, and no other session has"));
    }
    let report = match call.operation {
        Operation::ToolsSeen(tools) => {
            gate.check_lock().await??;
            session.server.get().context("there is no server")?.take_list(&session.vault, tools).await?
        }
        Operation::InstructionsSeen(text) => {
            gate.check_lock().await??;
            session.server.get().context("there is no server")?.take_instructions(&session.vault, text).await?
        }
        Operation::Use { preset, action } => return use_preset(gate, &preset, action, streams).await,
        Operation::GetSecret { name } => return reveal(gate, &name).await,
        Operation::ListPresets => listing::presets(&session.vault, gate.check_lock().await?).await,
        // These two work while locked, and never wait for the store.
        Operation::Status => listing::status(&session.vault)?,
        Operation::Lock { reason } => {
            lock(&session, &reason, &call.client).await?;
            listing::status(&session.vault)?
        }
    };
    gate.needs_no_record();
    Ok(Reply::done(report))
}

async fn lock(session: &Session, reason: &str, client: &str) -> Result<()> {
    let home = session.vault.home.clone();
    let reason = reason.to_owned();
    let by = Locker { client: client.to_owned(), uid: session.caller.uid };
    // On another thread, since it waits for this one to end its calls.
    tokio::task::spawn_blocking(move || state::lock::lock(&home, &reason, by)).await??;
    Ok(())
}

async fn use_preset(gate: &mut Gate, name: &str, action: Action, streams: Option<Streams>) -> Result<Reply, Failure> {
    let session = gate.session().clone();
    let (mut snapshot, mut call, mut checked) = check(gate, name, action).await?;
    // A body streams only after the gate, so one that the owner will be asked about is read now.
    if let (Action::ProxiedHttp(request), Some(streams)) = (&*call.action, &streams)
        && checked.has_unread_body()
        && gate.authority_without_prompt(Subject::Call { call: &call, checked: &checked }, &snapshot).is_none()
    {
        snapshot.check_call(&call)?;
        let mut request = request.clone();
        let _reading = session.approvals.turn_to_read().await?;
        preview::read_body(&mut request.body, streams).await?;
        (snapshot, call, checked) = check(gate, name, Action::ProxiedHttp(request)).await?;
    }
    let permit = gate.pass_as_of(snapshot.clone(), Subject::Call { call: &call, checked: &checked }).await?;
    if let Some(server) = session.server.get() {
        // A prompt can be open for long, and a server need not announce a change. So after a yes the server lists its
        // tools again, and the tool must be as it was pinned both before the prompt and now.
        if permit.authority() != Authority::Seal {
            permit.clearance().guard(server.list_again_for(&checked)).await?;
        }
        server.check_pinned(&snapshot, &checked)?;
        server.check_pinned(permit.snapshot(), &checked)?;
    }
    dispatch::send(gate, &permit, &call.preset, &checked, streams.as_ref()).await
}

/// Checks a call against the lock and the rules as they are now.
async fn check(gate: &mut Gate, name: &str, action: Action) -> Result<(Arc<Snapshot>, PresetCall, Checked), Failure> {
    // Also takes up changed presets, before one is looked up.
    let snapshot = gate.check_lock().await?;
    let session = gate.session().clone();
    let preset = session.vault.catalog().find(name).map_err(Failure::refused)?.clone();
    // The broker has made the same check, and is not believed.
    let checked = policy::check(&preset.preset.rules, &action, Timestamp::now())?;
    let only_reads = session.server.get().is_some_and(|server| server.says_it_only_reads(&checked));
    gate.describe(&preset.preset, &checked, audit_fields::may_write(&preset.preset, &checked) && !only_reads);
    let snapshot = snapshot?;
    if let Some(server) = session.server.get() {
        snapshot.check_in_force(&preset)?;
        snapshot.check_confirmed(&preset)?;
        server.check_pinned(&snapshot, &checked)?;
    }
    Ok((snapshot, PresetCall { preset, action: Arc::new(action) }, checked))
}

async fn reveal(gate: &mut Gate, name: &str) -> Result<Reply, Failure> {
    let secrets = take_out(gate, Subject::Reveal { name }).await?;
    let value = Redacted::revealed(secrets.get(name)?);
    gate.session().vault.note_revealed(name);
    Ok(Reply::done(Redacted::object([("value", Some(value))])))
}

/// For the two subjects whose secrets leave the vault.
async fn take_out(gate: &mut Gate, subject: Subject<'_>) -> Result<Secrets, Failure> {
    let permit = gate.pass(subject).await?;
    let mut secrets = Secrets::default();
    let reader = SecretReader { vault: &gate.session().vault, permit: &permit };
    permit.clearance().guard(reader.read_all(&mut secrets)).await?;
    // A secret's command may have taken a while.
    gate.check_in_force(subject).await?;
    Ok(secrets)
}

/// For `mcp-warden run`: the server's variables with their values, in the order of its `env`.
pub fn secrets_for_server(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    confirmed: Confirmed,
) -> Result<Vec<(String, secrecy::SecretString)>> {
    let server = wrapped.server;
    let summary = format!("run {}", wrapped.what_runs());
    let header = AuditHeader {
        client: None,
        tool: "run".to_owned(),
        preset: server.name.clone(),
        summary,
        ..AuditHeader::default()
    };
    let prepared = Prepared::read(home, Role::Command)?.in_run_of(Ancestor::Parent);
    let secrets = DeskProcess::with_temporary(home, async |desk| {
        let session = Session::open(&Vault::new(prepared, Arc::clone(desk)), Caller::default());
        let mut gate = Gate::new(&session, header, |_| {});
        let taken = take_out(&mut gate, Subject::Server { wrapped, confirmed }).await;
        match &taken {
            Ok(_) => gate.succeeded(200),
            Err(failure) => gate.failed(failure),
        }
        taken.map_err(|failure| anyhow!(failure.reason))
    })??;
    let mut variables = Vec::new();
    for (variable, name) in server.env.iter().zip(server.secrets()) {
        variables.push((variable.clone(), secrets.get(&name)?.expose().into()));
    }
    Ok(variables)
}
