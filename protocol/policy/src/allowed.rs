//! The verdict of an allow-list on a call that it lets through.

use crate::approval::Approval;

/// What an allow-list found for a call that it lets through.
pub struct Allowed<R> {
    /// The request exactly as it will be sent.
    pub request: R,
    /// The strictest approval of the rules that could apply. `None` is the preset's own approval.
    pub approval: Option<Approval>,
    /// Which rule allowed the call.
    pub because: String,
    /// No rule lists the call, and the preset has the owner asked about such calls.
    pub is_unlisted: bool,
}

impl<R> Allowed<R> {
    pub fn by_rule(request: R, approval: Option<Approval>, because: String) -> Self {
        Self { request, approval, because, is_unlisted: false }
    }

    pub fn map<S>(self, wrap: impl FnOnce(R) -> S) -> Allowed<S> {
        Allowed {
            request: wrap(self.request),
            approval: self.approval,
            because: self.because,
            is_unlisted: self.is_unlisted,
        }
    }
}
