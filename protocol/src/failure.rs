//! Why a call or a command goes no further. Code branches on the [`Code`], and only people read the reason.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub code: Code,
    /// Names the cause and the fix.
    pub reason: String,
    /// The command that would allow the call.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// A rule, a limit or the lock refused the call.
    Refused,
    /// The owner said no, or the call's approval is `deny`.
    Denied,
    /// The owner did not answer in time.
    TimedOut,
    /// The prompt is still open, and the caller must make the same call again.
    Pending,
    /// Nobody waits for the call any more.
    Cancelled,
    /// The upstream had ended its session, so nothing was run and the request may be sent again in a new one.
    SessionEnded,
    /// A secret that the call needs is not in the store.
    MissingSecret,
    /// A stored secret does not have the form that its use needs, such as a private key that cannot be read.
    UnusableSecret,
    /// The upstream refused the login, or its issuer gave no token.
    LoginFailed,
    /// The upstream's certificate or SSH host key is not trusted.
    UntrustedHost,
    /// TLS could not be set up, for another cause than the upstream's certificate.
    TlsFailed,
    /// Something did not work, and no other code says what.
    Fault,
}

/// A verdict of the rules. A broker's note holds one, so it can claim no other [`Code`] than these causes give.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: RefusalCause,
    /// Names the cause and what would be allowed.
    pub reason: String,
    /// The command that would allow the call. It holds the agent's text in a spelling that a secret could hide in,
    /// so the log keeps it only if the call has no secret in it.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalCause {
    /// Outside the allow-list or a limit.
    NotAllowed,
    /// Within the allow-list, and its approval is `deny`.
    Denied,
}

impl Code {
    /// Whether something did not work, as opposed to not being allowed or not being wanted any more.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Refused | Self::Denied | Self::TimedOut | Self::Pending | Self::Cancelled)
    }
}

impl Failure {
    pub fn new(code: Code, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), fix: None }
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::new(Code::Refused, reason)
    }

    pub fn fault(reason: impl Into<String>) -> Self {
        Self::new(Code::Fault, reason)
    }

    pub fn denied_by_owner() -> Self {
        Self::new(Code::Denied, "approval denied: the user said no")
    }

    /// Gives a fault the `code` of the step that it ended. A refusal or a cancellation keeps its own code.
    pub fn if_fault_then(self, code: Code) -> Self {
        if self.code.is_fault() { Self { code, ..self } } else { self }
    }

    /// The text for an agent or a program. The command comes last, so that nothing else is copied with it.
    pub fn message(&self) -> String {
        match &self.fix {
            Some(fix) => format!("{}. To allow it, the user can run: {fix}", self.reason),
            None => self.reason.clone(),
        }
    }
}

/// A `Failure` can travel inside an `anyhow::Error`, as its cause or as a context, and keeps its code there.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let reason = format!("{error:#}");
        if let Some(failure) = error.downcast_ref::<Self>() {
            return Self { reason, ..failure.clone() };
        }
        match error.downcast::<Refusal>() {
            Ok(refusal) => Refusal { reason, ..refusal }.into(),
            Err(_) => Self::fault(reason),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.cause {
            RefusalCause::NotAllowed => Code::Refused,
            RefusalCause::Denied => Code::Denied,
        };
        Self { code, reason: refusal.reason, fix: refusal.fix }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}

/// So that a driver can end a call with a refusal, where only the upstream's answer shows that a rule is broken.
impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { cause: RefusalCause::NotAllowed, reason, fix: None }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_code_survives_added_context() {
        let as_cause = anyhow!(Failure::new(Code::SessionEnded, "inner")).context("outer");
        let as_context = anyhow!("inner").context(Failure::new(Code::SessionEnded, "outer"));
        for error in [as_cause, as_context] {
            let failure = Failure::from(error);
            assert_eq!((failure.code, failure.reason.as_str()), (Code::SessionEnded, "outer: inner"));
        }
    }

    #[test]
    fn only_a_fault_takes_the_code_of_its_step() {
        assert_eq!(Failure::fault("").if_fault_then(Code::LoginFailed).code, Code::LoginFailed);
        assert_eq!(Failure::refused("").if_fault_then(Code::LoginFailed).code, Code::Refused);
    }

    #[test]
    fn the_words_of_an_error_give_it_no_code() {
        assert_eq!(Failure::from(anyhow!("approval is pending")).code, Code::Fault);
    }
}
