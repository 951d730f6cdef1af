//! Each operation's way. One that needs a secret names its subject, and passes the gate.

use std::sync::Arc;

use anyhow::Result;
use config::audit_fields;
use jiff::Timestamp;
use policy::Checked;
use protocol::failure::Failure;
use protocol::limits::REASON_BYTES;
use protocol::message::{Call, RefusalNote};
use protocol::operation::{Action, Operation, ServerStart};
use protocol::text::clip;
use redact::Redacted;
use state::lock::Locker;
use upstream::{LongExchange, Reply, Secrets};

use crate::gate::authority::Authority;
use crate::gate::permit::Gate;
use crate::gate::preset_call::PresetCall;
use crate::gate::secrets::SecretReader;
use crate::gate::subject::Subject;
use crate::gate::{comparison, dispatch};
use crate::rules::snapshot::Snapshot;
use crate::rules::wrapped_server::WrappedServer;
use crate::session::state::Session;
use crate::session::stream::Stream;
use crate::session::{listing, long_exchange, run_description, sandbox_calls, sign_in};

/// What a call has besides its operation.
pub(crate) struct Exchange {
    pub stream: Arc<Stream>,
    pub within: Option<Arc<LongExchange>>,
}

/// A call that has passed its allow-list, and the state that it was checked against.
struct CheckedCall {
    snapshot: Arc<Snapshot>,
    call: PresetCall,
    checked: Checked,
}

/// Takes a call all the way, and gives its row its outcome.
pub(crate) async fn answer_call(mut gate: Gate, call: Call, exchange: Exchange) -> Result<Redacted, Failure> {
    match run(&mut gate, call, &exchange).await {
        Ok(reply) => {
            match reply.reported_failure {
                Some(reason) => gate.failed_upstream(reply.status, reason),
                None => gate.succeeded(reply.status),
            }
            Ok(reply.result)
        }
        Err(failure) => Err(record_failure(gate, failure)),
    }
}

/// Records what the broker refused, and gives the failure for the agent. There is nothing in a note to run.
/// `None` if the broker's rules are outdated, so that it must judge the call again.
pub(crate) async fn answer_note(mut gate: Gate, note: RefusalNote) -> Option<Failure> {
    let snapshot = match gate.ensure_unlocked().await {
        Ok(store) => store.if_open(),
        Err(locked) => return Some(record_failure(gate, locked)),
    };
    let session = gate.session().clone();
    if note.judged_by.is_some_and(|version| version != session.offer().version) {
        gate.needs_no_record();
        return None;
    }
    // Only the vault knows why a preset is not on offer.
    let absence = match (session.scope.find(&session.vault.catalog(), &note.preset), snapshot) {
        _ if note.summary.is_none() => None,
        (Err(failure), _) => Some(failure),
        (Ok(loaded), Some(snapshot)) => snapshot.check_on_offer(&loaded).err(),
        (Ok(_), None) => None,
    };
    Some(record_failure(gate, absence.unwrap_or_else(|| note.refusal.into())))
}

fn record_failure(gate: Gate, failure: Failure) -> Failure {
    let failure = Failure { reason: clip(&failure.reason, REASON_BYTES), ..failure };
    gate.failed(&failure);
    failure
}

async fn run(gate: &mut Gate, call: Call, exchange: &Exchange) -> Result<Reply, Failure> {
    let session = gate.session().clone();
    call.operation.check_size().map_err(Failure::refused)?;
    session.scope.check_operation(&call.operation)?;
    let report = match call.operation {
        Operation::Use { preset, action } => return use_entry(gate, &preset, action, exchange).await,
        Operation::GetSecret { name } => return reveal(gate, &name).await,
        Operation::StartServer(start) => return start_server(gate, &start).await,
        Operation::SignIn { entry, task } => return sign_in::run(gate, &entry, task, &exchange.stream).await,
        Operation::Sandbox(call) => return sandbox_calls::run(gate, call).await,
        Operation::Observe { entry, observed } => {
            gate.ensure_unlocked().await?.require_open()?;
            let long = exchange.within.as_deref().filter(|long| long.entry() == entry);
            let long = long.ok_or_else(|| Failure::refused("a description counts only within its long exchange"))?;
            long_exchange::observe(&session, long, observed).await?
        }
        Operation::ListPresets => listing::presets(&session, gate.ensure_unlocked().await?.require_open()).await,
        // The rest works while locked. `Status` and `Lock` never wait for the store.
        Operation::DescribeRun { names } => run_description::describe(&session, &names).await?,
        Operation::FindSecrets(variables) => comparison::variables_holding_one(&session, variables).await?,
        Operation::LocateSecrets(texts) => comparison::places_in(&session, texts).await?,
        Operation::Status => listing::status(&session.vault)?,
        Operation::Lock { reason } => {
            lock(&session, reason, call.client).await?;
            listing::status(&session.vault)?
        }
    };
    gate.needs_no_record();
    Ok(Reply::done(report))
}

async fn lock(session: &Session, reason: String, client: String) -> Result<()> {
    let home = session.vault.home.clone();
    let by = Locker { client, uid: session.uid };
    // On another thread, since it waits for this one to end its calls.
    tokio::task::spawn_blocking(move || state::lock::lock(&home, &reason, by)).await??;
    Ok(())
}

async fn use_entry(gate: &mut Gate, name: &str, action: Action, exchange: &Exchange) -> Result<Reply, Failure> {
    let long = exchange.within.as_deref();
    let mut first = check(gate, name, action, long).await?;
    // A body streams only after the gate, so one that the owner will be asked about is read now.
    if first.checked.has_unread_body() && gate.authority_without_prompt(first.subject(), &first.snapshot).is_none() {
        first.snapshot.check_call(&first.call)?;
        let session = gate.session().clone();
        let _reading = session.approvals.permit_to_read_upload().await?;
        let action = upstream::read_for_prompt(&first.call.action, exchange.stream.as_ref()).await?;
        first = check(gate, name, action, long).await?;
    }

    let permit = gate.authorize_as_of(first.snapshot.clone(), first.subject()).await?;
    let CheckedCall { snapshot, call, checked } = &first;
    if let Some(long) = long {
        // A prompt can be open for long, and an upstream need not announce a change. So after a yes it describes itself
        // again, and must be as it was pinned both before the prompt and now.
        if permit.authority() != Authority::Seal {
            permit.clearance().guard(long.observe_again(checked, exchange.stream.as_ref())).await?;
        }
        long.check_pinned(checked, snapshot.pins_of(&call.preset))?;
        long.check_pinned(checked, permit.snapshot().pins_of(&call.preset))?;
    }
    dispatch::send(gate, &permit, &call.preset, checked, exchange.stream.as_ref(), long).await
}

/// Checks a call against the lock and the rules as they are now.
async fn check(
    gate: &mut Gate,
    name: &str,
    action: Action,
    long: Option<&LongExchange>,
) -> Result<CheckedCall, Failure> {
    // This also takes up changed presets, so it comes before the preset is looked up.
    let store = gate.ensure_unlocked().await?;
    let session = gate.session().clone();
    let preset = session.scope.find(&session.vault.catalog(), name)?;
    // Without this, a call could leave its long exchange out, and with it the check of the pins.
    if long.map(LongExchange::entry) != session.scope.only_entry().as_deref() {
        return Err(Failure::refused("this entry takes calls only within its long exchange"));
    }
    // The broker has made the same check, and is not believed.
    let checked = policy::check(&preset.preset.rules, &action, Timestamp::now())?;
    let only_reads = long.is_some_and(|long| long.only_reads(&checked));
    gate.describe(&preset.preset, &checked, audit_fields::may_write(&preset.preset, &checked) && !only_reads);

    let snapshot = store.require_open()?;
    if preset.is_unusable_without_seal() {
        snapshot.check_in_force(&preset)?;
        snapshot.check_confirmed(&preset)?;
    }
    if let Some(long) = long {
        long.check_pinned(&checked, snapshot.pins_of(&preset))?;
    }
    Ok(CheckedCall { snapshot, call: PresetCall { preset, action: Arc::new(action) }, checked })
}

impl CheckedCall {
    fn subject(&self) -> Subject<'_> {
        Subject::Call { call: &self.call, checked: &self.checked }
    }
}

async fn reveal(gate: &mut Gate, name: &str) -> Result<Reply, Failure> {
    let secrets = release_secrets(gate, Subject::Reveal { name }).await?;
    let value = Redacted::revealed(secrets.get(name)?);
    gate.session().vault.note_revealed(name);
    Ok(Reply::done(Redacted::object([("value", Some(value))])))
}

/// For the two subjects whose secrets leave the vault.
async fn release_secrets(gate: &mut Gate, subject: Subject<'_>) -> Result<Secrets, Failure> {
    let permit = gate.authorize(subject).await?;
    let mut secrets = Secrets::default();
    let reader = SecretReader { vault: &gate.session().vault, permit: &permit };
    permit.clearance().guard(reader.read_all(&mut secrets)).await?;
    // A secret's command may have taken a while.
    gate.check_in_force(subject).await?;
    Ok(secrets)
}

/// Gives the server's variables with their values, for the supervisor to start it with.
async fn start_server(gate: &mut Gate, start: &ServerStart) -> Result<Reply, Failure> {
    let catalog = gate.session().vault.catalog();
    let wrapped = WrappedServer::as_planned(&catalog, start)?;
    let secrets = release_secrets(gate, Subject::Server { wrapped: &wrapped, confirmed: start.confirmed }).await?;
    let mut variables = Vec::new();
    for (variable, name) in wrapped.server.stored_variables().iter().zip(wrapped.server.secrets()) {
        variables.push(Redacted::array(vec![Redacted::clean_text(variable), Redacted::revealed(secrets.get(&name)?)]));
    }
    Ok(Reply::done(Redacted::array(variables)))
}
