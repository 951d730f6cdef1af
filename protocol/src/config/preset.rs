//! One `[[preset]]`: the rules, which the broker also holds, and the target, which it never sees.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::db::{self, DbTarget};
use super::http::{self, HttpTarget};
use super::keys::Keys;
use super::ssh::{self, Login, SshTarget};
use crate::limits;
use crate::policy::{Engine, Rules};
use crate::shape::Selection;
use crate::text::{all_of, visible};

const COMMON_KEYS: &[&str] = &[
    "name",
    "type",
    "description",
    "approval",
    "approval_window_seconds",
    "expires_at",
    "timeout_seconds",
    "max_response_bytes",
    "response_fields",
    "ca_file",
    "hidden_fields",
    "rate_limit",
];
const LONGEST_WINDOW_SECONDS: u64 = 365 * 86_400;
const LONGEST_TIMEOUT_SECONDS: u64 = 7 * 86_400;

#[derive(Debug, Clone)]
pub struct Preset {
    pub rules: Rules,
    pub target: Target,
    pub description: String,
    pub window_seconds: Option<u64>,
    pub timeout: Option<Duration>,
    pub ca_file: Option<String>,
    pub rate_limit: Option<RateLimit>,
    pub result: ResultLimits,
    pub warnings: Vec<String>,
    /// The table as sorted JSON. A seal covers this, so it outlives comments, layout and new releases.
    pub canonical: String,
    /// The SSH preset on the way, once `pass_through` has named it.
    bastion: Option<Box<Preset>>,
}

#[derive(Debug, Clone)]
pub enum Target {
    Http(HttpTarget),
    Ssh(SshTarget),
    Db(DbTarget),
}

#[derive(Debug, Clone, Default)]
pub struct ResultLimits {
    pub max_bytes: Option<usize>,
    pub fields: Option<Selection>,
    /// Keys that are left out at any depth.
    pub hidden: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    pub calls: u32,
    pub seconds: u32,
}

impl RateLimit {
    fn parse(text: &str) -> Option<Self> {
        let (calls, unit) = text.split_once('/')?;
        let seconds = match unit.trim().to_ascii_lowercase().as_str() {
            "s" | "sec" | "second" => 1,
            "m" | "min" | "minute" => 60,
            "h" | "hour" => 3600,
            "d" | "day" => 86_400,
            _ => return None,
        };
        Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, seconds })
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} calls in {}", self.calls, crate::text::duration(self.seconds.into()))
    }
}

/// Ordered from the widest to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    Auto,
    Prompt,
    Deny,
}

impl Approval {
    pub const WORDS: [(&str, Self); 3] = [("auto", Self::Auto), ("prompt", Self::Prompt), ("deny", Self::Deny)];
}

impl fmt::Display for Approval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::WORDS[*self as usize].0)
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Http,
    Ssh,
    Db(Engine),
}

const KINDS: [(&str, Kind); 6] = [
    ("http", Kind::Http),
    ("ssh", Kind::Ssh),
    ("postgres", Kind::Db(Engine::Postgres)),
    ("mysql", Kind::Db(Engine::Mysql)),
    ("mariadb", Kind::Db(Engine::Mysql)),
    ("redis", Kind::Db(Engine::Redis)),
];

impl Preset {
    pub(super) fn read(table: toml::Table) -> Result<Self, String> {
        let canonical = canonical(&table);
        let mut keys = Keys::new(table, "");
        keys.only(&[COMMON_KEYS, http::KEYS, ssh::KEYS, db::KEYS].concat())?;
        let name: String = keys.required("name")?;
        if name.trim().is_empty() || name.len() > limits::NAME_BYTES || visible(&name) != name {
            return Err(keys.problem("name", format!("must be visible text of at most {} bytes", limits::NAME_BYTES)));
        }
        let mut warnings = Vec::new();
        let (allow, target) = match keys.required_word("type", &KINDS)? {
            Kind::Http => http::read(&mut keys, &mut warnings)?,
            Kind::Ssh => ssh::read(&mut keys, &mut warnings)?,
            Kind::Db(engine) => db::read(engine, &mut keys, &mut warnings)?,
        };
        let is_ssh = matches!(target, Target::Ssh(_));
        let fields: Vec<String> = if is_ssh { Vec::new() } else { keys.or_default("response_fields")? };
        let mut preset = Self {
            rules: Rules {
                name,
                approval: keys.required_word("approval", &Approval::WORDS)?,
                expires_at: keys.time("expires_at")?,
                allow,
            },
            target,
            description: keys.or_default("description")?,
            window_seconds: keys
                .number("approval_window_seconds", 0..=LONGEST_WINDOW_SECONDS)?
                .filter(|seconds| *seconds > 0),
            timeout: keys.number("timeout_seconds", 1..=LONGEST_TIMEOUT_SECONDS)?.map(Duration::from_secs),
            ca_file: keys.optional("ca_file")?,
            rate_limit: keys
                .optional::<String>("rate_limit")?
                .map(|text| {
                    RateLimit::parse(&text)
                        .ok_or_else(|| keys.problem("rate_limit", "must be like \"5/min\", per s, min, hour or day"))
                })
                .transpose()?,
            result: ResultLimits {
                hidden: if is_ssh { Vec::new() } else { keys.or_default("hidden_fields")? },
                max_bytes: keys
                    .number("max_response_bytes", 1..=u64::MAX)?
                    .map(|bytes| bytes.min(limits::RESPONSE_BYTES as u64) as usize),
                fields: Selection::parse(&fields).map_err(|problem| keys.problem("response_fields", problem))?,
            },
            warnings,
            canonical,
            bastion: None,
        };
        let kind = preset.kind();
        preset.warnings.extend(keys.unread().map(|key| format!("`{key}` has no effect on a preset of type {kind}")));
        Ok(preset)
    }

    pub fn name(&self) -> &str {
        &self.rules.name
    }

    pub fn kind(&self) -> &'static str {
        self.rules.allow.kind()
    }

    pub fn login(&self) -> Option<&Login> {
        match &self.target {
            Target::Http(_) => None,
            Target::Ssh(SshTarget { login, .. }) | Target::Db(DbTarget { login, .. }) => Some(login),
        }
    }

    /// Makes the bastion's secrets and host part of what this preset is said to use.
    pub fn pass_through(&mut self, bastion: &Self) {
        self.bastion = Some(Box::new(bastion.clone()));
    }

    /// The names of all the secrets that a call uses.
    pub fn secrets(&self) -> Vec<&str> {
        let mut names = self.own_secrets();
        names.extend(self.bastion.iter().flat_map(|bastion| bastion.secrets()));
        names
    }

    fn own_secrets(&self) -> Vec<&str> {
        match &self.target {
            Target::Http(http) => {
                let mut names = http.auth.secrets();
                names.extend(http.identity.iter().flat_map(|(certificate, key)| [certificate.as_str(), key]));
                names.dedup();
                names
            }
            Target::Ssh(ssh) => {
                [ssh.login.secret.as_str()].into_iter().chain(ssh.passphrase_secret.as_deref()).collect()
            }
            Target::Db(db) => vec![&db.login.secret],
        }
    }

    /// Whether any call can run without a prompt of its own, once the preset is sealed.
    pub fn needs_seal(&self) -> bool {
        match self.rules.approval {
            Approval::Auto => true,
            Approval::Prompt => self.window_seconds.is_some() || self.rules.allow.has_rule_with(Approval::Auto),
            Approval::Deny => false,
        }
    }

    pub(crate) fn never_asks(&self) -> bool {
        self.rules.approval == Approval::Auto && !self.rules.allow.has_rule_with(Approval::Prompt)
    }

    /// Which secret goes to which host.
    pub fn describe_trust(&self) -> String {
        self.describe_trust_with(&|name| name.to_owned())
    }

    /// As `describe_trust`, with each secret's name as `name_of` gives it.
    pub fn describe_trust_with(&self, name_of: &dyn Fn(&str) -> String) -> String {
        let destination = match &self.target {
            Target::Http(http) => {
                http.auth.issuer().map_or(String::new(), |issuer| format!("{}, and its tokens to ", issuer.url))
                    + &http.base_url
            }
            Target::Ssh(ssh) => format!("ssh {}, known by its keys in {}", ssh.login.address(), ssh.known_hosts),
            Target::Db(db) => format!(
                "{} {}/{}{}",
                db.engine.name(),
                db.login.address(),
                db.database,
                if db.tls { "" } else { " without TLS" }
            ),
        };
        let authority =
            self.ca_file.as_ref().map_or(String::new(), |file| format!(", trusting the certificates in {file}"));
        let secrets: Vec<String> = self.own_secrets().into_iter().map(name_of).collect();
        let mut trust = format!("sends the secret {} to {destination}{authority}", secrets.join(" and "));
        if let Some(bastion) = &self.bastion {
            trust += &format!(", through preset {}, which {}", bastion.name(), bastion.describe_trust_with(name_of));
        }
        trust
    }

    /// What the preset allows, as labelled lines for its owner. Nothing is left out, since a yes seals all of it.
    pub fn describe_reach(&self) -> Vec<(&'static str, String)> {
        let mut lines = self.rules.allow.describe();
        lines.extend(self.rate_limit.map(|limit| ("At most", limit.to_string())));
        lines.extend((!self.result.hidden.is_empty()).then(|| ("Hidden fields", all_of(&self.result.hidden))));
        if let Some(fields) = &self.result.fields {
            lines.push(("Fields", all_of(fields.paths())));
        }
        lines
    }
}

pub(super) fn canonical(table: &toml::Table) -> String {
    fn as_json(value: &toml::Value) -> serde_json::Value {
        match value {
            toml::Value::String(text) => text.as_str().into(),
            toml::Value::Integer(number) => (*number).into(),
            toml::Value::Float(number) => (*number).into(),
            toml::Value::Boolean(flag) => (*flag).into(),
            toml::Value::Datetime(time) => time.to_string().into(),
            toml::Value::Array(items) => items.iter().map(as_json).collect(),
            toml::Value::Table(table) => table.iter().map(|(key, value)| (key.as_str(), as_json(value))).collect(),
        }
    }
    let mut json: serde_json::Value = table.iter().map(|(key, value)| (key.as_str(), as_json(value))).collect();
    json.sort_all_objects();
    json.to_string()
}
