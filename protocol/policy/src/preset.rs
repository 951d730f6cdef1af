//! One `[[preset]]`: the rules, which the broker also holds, and the destination, which it never sees.

use std::time::Duration;

use detect::{InlineKeys, NOT_SHOWN, looks_like_a_key};

use protocol::result_limits::ResultLimits;

use crate::approval::Approval;
use crate::check::Rules;
use crate::kind::Kind;
use crate::login::Login;
use crate::protocols::Destination;
use crate::rate_limit::RateLimit;

#[derive(Debug, Clone)]
pub struct Preset {
    pub rules: Rules,
    pub destination: Destination,
    pub description: String,
    pub window_seconds: Option<u64>,
    pub timeout: Option<Duration>,
    pub ca_file: Option<String>,
    pub rate_limit: Option<RateLimit>,
    pub result: ResultLimits,
    /// Whether the audit log keeps what is sent, by `audit_detail = "full"`.
    pub logs_contents: bool,
    pub warnings: Vec<String>,
    pub inline_keys: InlineKeys,
    /// The table as sorted JSON. A seal covers this text, so the seal outlives comments, layout and new releases.
    pub canonical: String,
    /// The SSH preset that this preset tunnels through, once `pass_through` has set it.
    pub bastion: Option<Box<Preset>>,
}

impl Preset {
    pub fn name(&self) -> &str {
        &self.rules.name
    }

    pub fn kind(&self) -> Kind {
        self.rules.allow.list().kind()
    }

    pub fn login(&self) -> Option<&Login> {
        self.destination.login()
    }

    /// The name of the SSH preset that this preset tunnels through.
    pub fn bastion_name(&self) -> Option<&str> {
        self.login()?.bastion.as_deref()
    }

    /// Makes the bastion's secrets and host part of what this preset is said to use.
    pub fn pass_through(&mut self, bastion: &Self) {
        self.bastion = Some(Box::new(bastion.clone()));
    }

    /// The files whose contents the preset's seal covers.
    pub fn trusted_files(&self) -> impl Iterator<Item = &str> {
        self.ca_file.as_deref().into_iter().chain(self.destination.known_hosts())
    }

    /// The names of all the secrets that a call uses.
    pub fn secrets(&self) -> Vec<&str> {
        let mut names = self.destination.secrets();
        if let Some(bastion) = &self.bastion {
            names.extend(bastion.secrets());
        }
        names
    }

    /// Whether any call can run without a prompt of its own, once the preset is sealed.
    pub fn needs_seal(&self) -> bool {
        match self.rules.approval {
            Approval::Auto => true,
            Approval::Prompt => self.window_seconds.is_some() || self.has_rule_with(Approval::Auto),
            Approval::Deny => false,
        }
    }

    pub(crate) fn never_asks(&self) -> bool {
        self.rules.approval == Approval::Auto && !self.has_rule_with(Approval::Prompt)
    }

    fn has_rule_with(&self, approval: Approval) -> bool {
        self.rules.allow.list().own_approvals().contains(&approval)
    }

    /// The texts in the preset's table that may be keys: its inline keys, and names of secrets that look like keys and
    /// are not `is_stored`.
    pub fn possible_keys(&self, is_stored: &dyn Fn(&str) -> bool) -> Vec<&str> {
        let mut names = self.secrets();
        names.extend(self.client_secret());
        names.retain(|name| looks_like_a_key(name) && !is_stored(name));
        self.inline_keys.iter().chain(names).collect()
    }

    /// `text` with the preset's possible keys hidden, for what is kept or shown beyond a prompt.
    pub fn without_keys(&self, text: &str) -> String {
        self.possible_keys(&|_| false).into_iter().fold(text.to_owned(), |text, key| text.replace(key, NOT_SHOWN))
    }

    /// The base URL with its inline keys hidden. Empty for a preset that is not HTTP.
    pub fn shown_base_url(&self) -> String {
        self.inline_keys.hide_in(self.destination.base_url())
    }

    /// The name of the secret that a remote server's OAuth client signs in with.
    pub fn client_secret(&self) -> Option<&str> {
        let Destination::Mcp(destination) = &self.destination else { return None };
        destination.remote()?.login.as_ref()?.client_secret.as_deref()
    }
}
