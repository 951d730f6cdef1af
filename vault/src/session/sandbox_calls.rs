//! The calls that `exec` makes about its sandbox. None reads a secret, and the vault connects nowhere for them.

use protocol::failure::Failure;
use protocol::sandbox_call::SandboxCall;
use redact::Redacted;
use upstream::Reply;

use crate::audit;
use crate::gate::permit::Gate;
use crate::gate::subject::Subject;

pub(crate) async fn run(gate: &mut Gate, call: SandboxCall) -> Result<Reply, Failure> {
    match call {
        SandboxCall::Record(event) => gate.note_event(audit::sandbox::refusal(&event)).await,
        SandboxCall::Ask(question) => {
            let answer = gate.authorize(Subject::Host { question: &question }).await;
            drop(answer.map_err(|failure| Failure { fix: Some(question.flag), ..failure })?);
        }
        SandboxCall::CheckLock => {
            gate.needs_no_record();
            gate.session().check_lock(None)?;
        }
        SandboxCall::AwaitCallers => {
            gate.needs_no_record();
            drop(gate.session().vault.callers.write().await);
        }
    }
    Ok(Reply::done(Redacted::array(Vec::new())))
}
