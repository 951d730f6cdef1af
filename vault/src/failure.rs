//! Why a call or a command goes no further.

use protocol::message::{Refusal, RefusalCause};
use state::audit::Decision;

#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: FailureKind,
    /// Names the cause and the cure.
    pub reason: String,
    /// The command that would allow the call.
    pub cure: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// By a rule, a limit or the lock.
    Refused,
    /// By the owner, or by an approval of `deny`.
    Denied,
    /// The owner did not answer in time.
    TimedOut,
    /// The prompt is still open, and the caller must come back.
    Pending,
    Cancelled,
    /// Something did not work.
    Fault,
}

impl Failure {
    pub fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), cure: None }
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::new(FailureKind::Refused, reason)
    }

    pub fn denied_by_owner() -> Self {
        Self::new(FailureKind::Denied, "approval denied: the user said no")
    }

    /// How the audit log files a call that failed before it started.
    pub fn decision(&self) -> Decision {
        match self.kind {
            FailureKind::Refused => Decision::Refused,
            FailureKind::Denied => Decision::Denied,
            FailureKind::TimedOut => Decision::Timeout,
            FailureKind::Pending => Decision::Pending,
            FailureKind::Cancelled => Decision::Cancelled,
            FailureKind::Fault => Decision::Failed,
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(FailureKind::Fault, format!("{error:#}"))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.cause {
            RefusalCause::NotAllowed => FailureKind::Refused,
            RefusalCause::Denied => FailureKind::Denied,
        };
        Self { kind, reason: refusal.reason, cure: refusal.cure }
    }
}
