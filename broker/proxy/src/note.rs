//! The audit row of a request to a preset's host that is rejected before any rule has seen it.

use http::request::Parts;
use protocol::call_summary::CallSummary;
use protocol::exec::ServedPreset;
use protocol::limits::{NAME_BYTES, NOTE_BYTES, PATH_BYTES};
use protocol::text::clip;
use protocol::verdict::{Origin, Refused, Verdict};

use crate::placeholder::target_for;
use crate::response::Rejection;
use crate::run::Run;

/// Returns once the vault has recorded the rejection, or has ended.
pub async fn record(run: &Run, preset: &ServedPreset, head: &Parts, rejection: &Rejection) {
    let summary = target_for(head, preset).map(|target| CallSummary::Http {
        method: clip(head.method.as_str(), NAME_BYTES),
        path: clip(target.split('?').next().unwrap_or_default(), 2 * PATH_BYTES),
    });
    let refusal = rejection.reason.clone().into();
    let verdict = Verdict::Refused(Refused { tool: "exec".to_owned(), preset: preset.name.clone(), summary, refusal });
    let _slot = run.slots.acquire(NOTE_BYTES / 2).await;
    run.vault.call(verdict, Origin::client(run.setup.client.clone())).reply().await;
}
