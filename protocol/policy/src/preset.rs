//! One `[[preset]]`: the rules, which the broker also holds, and the destination, which it never sees.

use std::time::Duration;

use protocol::limits;
use protocol::prompt::Field;
use protocol::text::{all_of, visible};

use crate::approval::Approval;
use crate::check::Rules;
use crate::inline_keys::InlineKeys;
use crate::kinds::{self, Destination};
use crate::login::Login;
use crate::rate_limit::RateLimit;
use crate::result_limits::ResultLimits;
use crate::secret_name::{NOT_SHOWN, looks_like_a_key};
use crate::table::{TableReader, canonical};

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
    "audit_detail",
];
const INLINE_KEY: &str = "its URL or `headers` seems to hold a key, which stays in plain text in config.toml. \
    Store it with `mcp-warden secret add`, and name it in `auth`";
const LONGEST_WINDOW_SECONDS: u64 = 365 * 86_400;
const LONGEST_TIMEOUT_SECONDS: u64 = 7 * 86_400;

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
    /// With `audit_detail = "full"`.
    pub logs_contents: bool,
    pub warnings: Vec<String>,
    pub inline_keys: InlineKeys,
    /// The table as sorted JSON. A seal covers this, so it outlives comments, layout and new releases.
    pub canonical: String,
    /// The SSH preset on the way, once `pass_through` has named it.
    bastion: Option<Box<Preset>>,
}

impl Preset {
    pub(crate) fn read(table: toml::Table) -> Result<Self, String> {
        let canonical = canonical(&table);
        let inline_keys = InlineKeys::of_table(&table);
        let mut table = TableReader::new(table, "");
        table.only(&[COMMON_KEYS, &kinds::keys_for(&table)].concat())?;
        let name: String = table.required("name")?;
        if name.trim().is_empty() || name.len() > limits::NAME_BYTES || visible(&name) != name {
            return Err(table.problem("name", format!("must be visible text of at most {} bytes", limits::NAME_BYTES)));
        }
        let mut warnings = Vec::new();
        if !inline_keys.is_empty() {
            warnings.push(INLINE_KEY.to_owned());
        }
        let parts = kinds::read(&mut table, &name, &mut warnings)?;
        let rules = Rules {
            name,
            approval: table.required_word("approval", &Approval::WORDS)?,
            expires_at: table.time("expires_at")?,
            allow: parts.allow,
        };
        let window_seconds = table.number("approval_window_seconds", 0..=LONGEST_WINDOW_SECONDS)?;
        let mut preset = Self {
            rules,
            destination: parts.destination,
            description: table.or_default("description")?,
            window_seconds: window_seconds.filter(|seconds| *seconds > 0),
            timeout: table.number("timeout_seconds", 1..=LONGEST_TIMEOUT_SECONDS)?.map(Duration::from_secs),
            ca_file: table.optional("ca_file")?,
            rate_limit: read_rate_limit(&mut table)?,
            result: parts.result,
            logs_contents: table.word("audit_detail", &[("summary", false), ("full", true)])?.unwrap_or_default(),
            warnings,
            inline_keys,
            canonical,
            bastion: None,
        };
        for key in table.unread() {
            preset.warnings.push(format!("`{key}` has no effect on a preset of type {}", preset.kind()));
        }
        Ok(preset)
    }

    pub fn from_canonical(canonical: &str) -> Result<Self, String> {
        Self::read(serde_json::from_str(canonical).map_err(|_| "it is not a preset's canonical form")?)
    }

    /// As a `[[preset]]` of config.toml, with its keys sorted.
    pub fn to_toml(&self) -> String {
        let table: toml::Value = serde_json::from_str(&self.canonical).expect("a canonical form is a table");
        toml::Table::from_iter([("preset".to_owned(), toml::Value::Array(vec![table]))]).to_string()
    }

    pub fn name(&self) -> &str {
        &self.rules.name
    }

    pub fn kind(&self) -> &'static str {
        self.rules.allow.list().kind()
    }

    /// Whether these are the rules of a guarded server.
    pub fn is_guard(&self) -> bool {
        matches!(self.destination, Destination::Mcp(_))
    }

    pub fn login(&self) -> Option<&Login> {
        self.destination.facts().login()
    }

    /// The name of the SSH preset that it tunnels through.
    pub fn bastion_name(&self) -> Option<&str> {
        self.login()?.bastion.as_deref()
    }

    /// Makes the bastion's secrets and host part of what this preset is said to use.
    pub fn pass_through(&mut self, bastion: &Self) {
        self.bastion = Some(Box::new(bastion.clone()));
    }

    /// The files whose contents its seal covers.
    pub fn trusted_files(&self) -> impl Iterator<Item = &str> {
        self.ca_file.as_deref().into_iter().chain(self.destination.known_hosts())
    }

    /// The names of all the secrets that a call uses.
    pub fn secrets(&self) -> Vec<&str> {
        let mut names = self.destination.facts().secrets();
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

    /// Which secret goes to which host.
    pub fn describe_trust(&self) -> String {
        self.describe_trust_with(&|name| name.to_owned())
    }

    /// The texts in its table that may be keys: its inline keys, and names of secrets that look like keys and are
    /// not `is_stored`.
    pub fn possible_keys(&self, is_stored: &dyn Fn(&str) -> bool) -> Vec<&str> {
        let mut names = self.secrets();
        names.extend(self.client_secret());
        names.retain(|name| looks_like_a_key(name) && !is_stored(name));
        self.inline_keys.iter().chain(names).collect()
    }

    /// A text about it, for what is kept or shown beyond a prompt.
    pub fn without_keys(&self, text: &str) -> String {
        self.possible_keys(&|_| false).into_iter().fold(text.to_owned(), |text, key| text.replace(key, NOT_SHOWN))
    }

    /// Empty where there is none.
    pub(crate) fn shown_base_url(&self) -> String {
        self.inline_keys.hide_in(self.destination.base_url())
    }

    /// The name of the secret that a remote server's OAuth client signs in with.
    pub fn client_secret(&self) -> Option<&str> {
        let Destination::Mcp(destination) = &self.destination else { return None };
        destination.remote()?.login.as_ref()?.client_secret.as_deref()
    }

    /// As `describe_trust`, with each secret's name as `name_of` gives it.
    pub fn describe_trust_with(&self, name_of: &dyn Fn(&str) -> String) -> String {
        let destination = self.destination.facts();
        let secrets: Vec<String> = destination.secrets().into_iter().map(name_of).collect();
        let what =
            if secrets.is_empty() { "calls".to_owned() } else { format!("the secret {}", secrets.join(" and ")) };
        let mut trust = format!("sends {what} to {}", destination.describe());
        if let Some(file) = &self.ca_file {
            trust += &format!(", trusting the certificates in {file}");
        }
        if let Some(bastion) = &self.bastion {
            trust += &format!(", through preset {}, which {}", bastion.name(), bastion.describe_trust_with(name_of));
        }
        trust
    }

    /// The keys of `auth` that name no secret. A bearer token is the usual way, and needs no line.
    fn describe_sign_in(&self) -> Option<Field> {
        let table: serde_json::Value = serde_json::from_str(&self.canonical).ok()?;
        let auth = table["auth"].as_object().filter(|auth| auth["type"] != "bearer")?;
        let secrets = self.secrets();
        let mut parts = Vec::new();
        for (key, value) in auth {
            if let Some(by_header) = value.as_object().filter(|_| key == "secrets") {
                parts.push(format!("secrets in {}", all_of(by_header.keys())));
            } else if !value.as_str().is_some_and(|name| secrets.contains(&name.trim())) {
                parts.push(format!("{key} = {value}"));
            }
        }
        Some(Field::new("Signs in with", parts.join(", ")))
    }

    /// What the preset allows. Nothing is left out, since a yes seals all of it.
    pub fn describe_reach(&self) -> Vec<Field> {
        let mut fields = self.rules.allow.list().describe();
        fields.extend(self.describe_sign_in());
        if let Some(limit) = self.rate_limit {
            fields.push(Field::new("At most", limit.to_string()));
        }
        if self.logs_contents {
            fields.push(Field::new("Audit log", "keeps what is sent"));
        }
        if !self.result.hidden.is_empty() {
            fields.push(Field::new("Hidden fields", all_of(&self.result.hidden)));
        }
        if let Some(selection) = &self.result.fields {
            fields.push(Field::new("Fields", all_of(&selection.paths)));
        }
        fields
    }
}

fn read_rate_limit(table: &mut TableReader) -> Result<Option<RateLimit>, String> {
    let Some(text) = table.optional::<String>("rate_limit")? else { return Ok(None) };
    let expected = "must be like \"5/min\", per s, min, hour or day";
    RateLimit::parse(&text).map(Some).ok_or_else(|| table.problem("rate_limit", expected))
}
