//! Why a call or a command goes no further, and how the audit log files that.

use crate::audit::Decision;

#[derive(Clone)]
pub(crate) struct Stop {
    pub decision: Decision,
    pub reason: String,
}

impl Stop {
    pub fn new(decision: Decision, reason: impl Into<String>) -> Self {
        Self { decision, reason: reason.into() }
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::new(Decision::Refused, reason)
    }

    pub fn denied() -> Self {
        Self::new(Decision::Denied, "approval denied: the user said no")
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Decision::Failed, format!("{error:#}"))
    }
}
