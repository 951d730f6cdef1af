//! The one policy function. Broker, vault and `preset test` all call [`check`].

mod body;
pub mod change;
mod db;
mod graphql;
pub(crate) mod headers;
mod http;
mod path;
mod pattern;
mod places;
mod sftp;
mod ssh;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::db::{BoundQuery, DbRules, Engine, Query};
pub use self::http::{HttpRequest, HttpRules, METHODS, Rule, url_encoded};
pub use self::pattern::Pattern;
pub use self::places::SETTINGS_VARIABLES;
pub use self::sftp::{LocalRules, SftpRules, check_remote};
pub use self::ssh::{Command, NamedCommand, Parameter, SshRules, exposed_tools};
use crate::config::{Approval, Preset, Target};
use crate::operation::{Action, Transfer};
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
    Ssh(SshRules),
    Db(DbRules),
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
    Ssh(Command),
    Transfer(Transfer),
    Query(BoundQuery),
    /// Signs in and does nothing else. HTTP needs a request for that.
    Probe {
        http: Option<HttpRequest>,
        seconds: u64,
    },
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
        (Allow::Http(http), Action::Http(call)) => http.check(call, rules.approval)?,
        (allow, Action::Probe { seconds }) => {
            let http = if let Allow::Http(http) = allow { Some(http.probe(rules.approval)?) } else { None };
            Allowed {
                request: Request::Probe { http, seconds: (*seconds).min(600) },
                approval: None,
                because: "a probe only signs in".to_owned(),
            }
        }
        (Allow::Ssh(ssh), Action::Exec { line }) => ssh.check_line(line, rules.approval)?,
        (Allow::Ssh(ssh), Action::Run { command, values }) => ssh.check_named(command, values)?,
        (Allow::Ssh(ssh), Action::Transfer(transfer)) => ssh
            .sftp
            .as_ref()
            .ok_or_else(|| "the preset allows no transfers: `allow_sftp` is off".to_owned())?
            .check(transfer)?,
        (Allow::Db(db), Action::Query { name, values }) => db.check(name, values)?,
        (allow, _) => {
            let tool = match allow {
                Allow::Http(_) => "proxy_http",
                Allow::Ssh(_) => "ssh_exec, ssh_run or sftp_transfer",
                Allow::Db(_) => "db_query",
            };
            return Err(format!("preset `{}` is of kind {}: call it with {tool}", rules.name, allow.kind()).into());
        }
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
            Self::Ssh(_) => "ssh",
            Self::Db(db) => db.engine.name(),
        }
    }

    /// Whether some rule inside has `approval` as its own policy.
    pub(crate) fn has_rule_with(&self, approval: Approval) -> bool {
        match self {
            Self::Http(http) => http.rules.iter().any(|rule| rule.approval == Some(approval)),
            Self::Ssh(ssh) => ssh.commands.iter().any(|command| command.approval == Some(approval)),
            Self::Db(_) => false,
        }
    }

    /// Labelled lines for a person.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::Http(http) => http.describe(),
            Self::Ssh(ssh) => ssh.describe(),
            Self::Db(db) => db.describe(),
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

/// One line for the audit log. It leaves out the query, the body and a database query's values.
pub fn summary(preset: Option<&Preset>, action: &Action) -> String {
    let host = preset.and_then(Preset::login).map_or("?", |login| &login.host);
    match action {
        Action::Http(call) => {
            let base_url = match preset.map(|preset| &preset.target) {
                Some(Target::Http(http)) => http.base_url.as_str(),
                _ => "",
            };
            let path = call.path.split('?').next().unwrap_or_default();
            let gap = if path.starts_with('/') || path.is_empty() || base_url.is_empty() { "" } else { " " };
            format!("{} {base_url}{gap}{path}", call.method.trim().to_ascii_uppercase())
        }
        Action::Probe { .. } => {
            let url = preset.and_then(|preset| match &preset.rules.allow {
                Allow::Http(http) => Some(http.probe(preset.rules.approval).ok()?.url(preset)),
                _ => None,
            });
            url.map_or("sign in, and nothing else".to_owned(), |url| format!("GET {url}"))
        }
        Action::Exec { line } => format!("ssh {host} -- {line}"),
        Action::Run { command, values } => {
            let values: String = values.iter().map(|(name, value)| format!(" {name}={}", shell_word(value))).collect();
            format!("ssh {host} -- {command}{values}")
        }
        Action::Transfer(Transfer { direction, remote, local }) => {
            format!("sftp {} {remote} ↔ {local}", direction.word())
        }
        Action::Query { name, values } => {
            format!("db {} {host} → {name} ({} param)", preset.map_or("?", Preset::kind), values.len())
        }
    }
}
