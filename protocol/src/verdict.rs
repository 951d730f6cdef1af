//! What a broker made of a call.

use crate::call_summary::CallSummary;
use crate::failure::Refusal;
use crate::message::{Call, RefusalNote, ToVault};
use crate::operation::Operation;
use crate::{limits, text};

/// A broker's decision on a call, and so what it sends to the vault.
pub enum Verdict {
    Approved(Operation),
    /// Only a note goes to the vault, for its log.
    Refused(Refused),
}

pub struct Refused {
    pub tool: String,
    pub preset: String,
    /// `None` if the call could not be read.
    pub summary: Option<CallSummary>,
    pub refusal: Refusal,
}

/// Where a call comes from.
pub struct Origin {
    /// The name and version that the agent's client gave itself.
    pub client: String,
    /// The version of the rules that judged the call, if any did.
    pub judged_by: Option<u64>,
    /// The long exchange that the call belongs to.
    pub within: Option<u64>,
}

impl Origin {
    pub fn client(client: String) -> Self {
        Self { client, judged_by: None, within: None }
    }
}

impl Verdict {
    pub fn into_message(self, id: u64, origin: Origin) -> ToVault {
        let Origin { client, judged_by, within } = origin;
        match self {
            Self::Approved(operation) => ToVault::Call(Box::new(Call { id, client, within, operation })),
            Self::Refused(refused) => ToVault::Refused(Box::new(refused.into_note(id, client, judged_by))),
        }
    }
}

impl Refused {
    pub fn unreadable(tool: &str, preset: &str, problem: String) -> Self {
        Self { tool: tool.to_owned(), preset: preset.to_owned(), summary: None, refusal: problem.into() }
    }

    /// A summary is bounded already, since its call has passed the size check.
    fn into_note(self, id: u64, client: String, judged_by: Option<u64>) -> RefusalNote {
        RefusalNote {
            id,
            client,
            tool: text::prefix(&self.tool, limits::NAME_BYTES).to_owned(),
            preset: text::prefix(&self.preset, limits::NAME_BYTES).to_owned(),
            judged_by,
            summary: self.summary,
            refusal: Refusal { reason: text::clip(&self.refusal.reason, limits::REASON_BYTES), ..self.refusal },
        }
    }
}
