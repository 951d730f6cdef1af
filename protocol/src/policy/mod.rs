//! The one policy function. Broker, vault and `preset test` all call [`check`].

mod body;
pub(crate) mod headers;
mod http;
mod path;
mod pattern;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::http::{HttpRequest, HttpRules, METHODS};
pub use self::pattern::Pattern;
use crate::config::Approval;
use crate::operation::Action;
use crate::text::shell_word;

/// What a preset allows. It names no host and no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rules {
    pub name: String,
    pub approval: Approval,
    pub expires_at: Option<Timestamp>,
    pub allow: Allow,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Allow {
    Http(HttpRules),
}

/// Proof that [`check`] passed. It holds the request exactly as it will be sent.
#[derive(Debug)]
#[must_use]
pub struct Checked {
    request: Request,
    approval: Approval,
    because: String,
}

#[derive(Debug, Serialize)]
pub enum Request {
    Http(HttpRequest),
}

#[derive(Debug)]
pub struct Refusal {
    /// Names the cause and what would be allowed.
    pub reason: String,
    /// The call is within the allow-list, and the approval policy is `deny`.
    pub denied: bool,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, denied: false }
    }
}

pub fn check(rules: &Rules, action: &Action, now: Timestamp) -> Result<Checked, Refusal> {
    action.check_size()?;
    rules.check_expiry(now)?;
    let Allowed { request, approval, because } = match (&rules.allow, action) {
        (Allow::Http(http), Action::Http(call)) => http.check(call)?,
    };
    // `deny` on the preset is how an owner switches it off, so nothing inside overrides it.
    let approval = if rules.approval == Approval::Deny { Approval::Deny } else { approval.unwrap_or(rules.approval) };
    if approval == Approval::Deny {
        let reason = format!("approval denied: the policy of preset `{}` for this call is `deny`", rules.name);
        return Err(Refusal { reason, denied: true });
    }
    Ok(Checked { request, approval, because })
}

/// What one kind of preset found.
struct Allowed {
    request: Request,
    /// The matching rule's own policy, if it has one.
    approval: Option<Approval>,
    because: String,
}

impl Rules {
    pub fn check_expiry(&self, now: Timestamp) -> Result<(), String> {
        match self.expires_at {
            Some(at) if at <= now => Err(format!(
                "preset `{}` expired at {at}. The user can renew it with `mcp-warden preset grant {} --for 1h`",
                self.name,
                shell_word(&self.name)
            )),
            _ => Ok(()),
        }
    }
}

impl Allow {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Http(_) => "http",
        }
    }

    /// Labelled lines for a person, with at most `most` entries of each list.
    pub fn describe(&self, most: usize) -> Vec<(&'static str, String)> {
        match self {
            Self::Http(http) => http.describe(most),
        }
    }
}

impl Checked {
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// `Auto` or `Prompt`, as configured. Whether `auto` holds is the vault's to decide.
    pub fn approval(&self) -> Approval {
        self.approval
    }

    /// Which rule allowed the call.
    pub fn because(&self) -> &str {
        &self.because
    }
}

/// One line for the audit log. It leaves out the query, the body and parameters' values.
pub fn summary(preset: Option<&crate::config::Preset>, action: &Action) -> String {
    use crate::config::Target;
    match (action, preset.map(|preset| &preset.target)) {
        (Action::Http(call), target) => {
            let base_url = match target {
                Some(Target::Http(http)) => http.base_url.as_str(),
                _ => "",
            };
            let path = call.path.split('?').next().unwrap_or_default();
            format!("{} {base_url}{path}", call.method.trim().to_ascii_uppercase())
        }
    }
}
