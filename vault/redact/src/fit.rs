//! Fitting a redacted body to its preset's size limit, or to an agent's context.

use protocol::limits::{RESPONSE_BYTES, RESULT_BYTES};
use protocol::result_limits::ResultLimits;

use crate::cut::cut;
use crate::redacted::Redacted;

/// The part of a result that is left free for the notice.
pub(crate) const NOTICE_BYTES: usize = 1024;

/// A body as the agent gets it. The notice says what is missing.
pub struct Shown {
    pub body: Redacted,
    pub notice: Option<String>,
}

impl Shown {
    pub fn whole(body: Redacted) -> Self {
        Self { body, notice: None }
    }

    pub fn withheld(notice: impl Into<String>) -> Self {
        Self { body: Redacted::null(), notice: Some(notice.into()) }
    }

    pub fn too_large(limits: &ResultLimits, advice: &str) -> Self {
        let limit = match limits.max_bytes {
            Some(bytes) => format!("the preset's `max_response_bytes` ({bytes})"),
            None => format!("the limit of {RESPONSE_BYTES} bytes"),
        };
        Self::withheld(format!("The body is withheld: it is larger than {limit}. {advice}"))
    }
}

/// Withholds or cuts a body that is too large. `reserved_bytes` of the result are taken by other fields.
pub fn fit(body: Redacted, limits: &ResultLimits, reserved_bytes: usize, advice: &str) -> Shown {
    if let Some(max_bytes) = limits.max_bytes {
        // Without `response_fields` the limit was applied as the body was read. Escapes and marks can still make it
        // far longer than that.
        let limit = if limits.fields.is_some() { max_bytes } else { 2 * RESPONSE_BYTES };
        return if body.size() > limit { Shown::too_large(limits, advice) } else { Shown::whole(body) };
    }
    match cut(&body.0, RESULT_BYTES.saturating_sub(reserved_bytes + NOTICE_BYTES)) {
        None => Shown::whole(body),
        Some(cut) => Shown {
            body: Redacted(cut.start),
            notice: Some(format!("Incomplete: cut to fit 64 KiB ({}). {advice}", cut.what)),
        },
    }
}
