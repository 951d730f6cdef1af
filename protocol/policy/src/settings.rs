//! `[approval]` and `[network]`. The store keeps the confirmed copy in this shape, so new fields need defaults.

use serde::{Deserialize, Serialize};

use protocol::prompt::Field;
use protocol::text::{duration, some_of};

use crate::origin::Origin;
use crate::table::TableReader;

const PROMPT_SECONDS: u64 = 300;
/// Most clients give up on a call after 60 seconds.
const WAIT_SECONDS: u64 = 45;
const DAY_SECONDS: u64 = 86_400;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub approval: ApprovalSettings,
    pub network: Network,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApprovalSettings {
    pub timeout_seconds: Option<u64>,
    pub wait_seconds: Option<u64>,
    /// Lets a terminal stand in for the desktop even where no passphrase can prove the owner.
    pub allow_terminal: bool,
    pub telegram: Option<Telegram>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Telegram {
    pub bot_token_secret: String,
    pub chat_id: i64,
    pub allowed_users: Vec<u64>,
    pub timeout_seconds: Option<u64>,
    pub desktop_fallback: bool,
    pub api_url: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub proxy: Option<String>,
    pub proxy_auth: Option<ProxyLogin>,
    pub no_proxy: Vec<String>,
    pub ca_file: Option<String>,
    /// What `ca_file` held when it was read.
    pub ca_certificates: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProxyLogin {
    pub username: String,
    pub secret: String,
}

impl Settings {
    pub(crate) fn read(config: &mut TableReader) -> Result<Self, String> {
        // Both are taken first, so that a fault in one does not make the other an unknown key.
        let approval = config.table("approval");
        let network = config.table("network");
        Ok(Self {
            approval: approval?.map(ApprovalSettings::read).transpose()?.unwrap_or_default(),
            network: network?.map(Network::read).transpose()?.unwrap_or_default(),
        })
    }

    /// The secrets that the settings use, which no preset may name.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let bot = self.approval.telegram.iter().map(|telegram| telegram.bot_token_secret.as_str());
        bot.chain(self.network.proxy_auth.iter().map(|login| login.secret.as_str()))
    }

    /// Labelled lines for the owner who is asked to confirm them.
    pub fn describe(&self) -> Vec<Field> {
        let Self { approval, network } = self;
        let mut fields = vec![
            Field::new("Telegram", approval.telegram.as_ref().map_or("off".to_owned(), Telegram::describe)),
            Field::new("Prompts stay open", duration(approval.prompt_seconds())),
        ];
        if approval.allow_terminal {
            fields.push(Field::new("Terminal", "any terminal of this user may approve, an agent's too"));
        }
        fields.push(Field::new("Proxy", network.proxy.as_deref().unwrap_or("none")));
        if let Some(login) = &network.proxy_auth {
            fields.push(Field::new("Proxy login", format!("{}, with the secret {}", login.username, login.secret)));
        }
        if !network.no_proxy.is_empty() {
            fields.push(Field::new("Not proxied", some_of(&network.no_proxy, 30)));
        }
        if let Some(file) = &network.ca_file {
            fields.push(Field::new("Also trusted for every host", file));
        }
        fields
    }
}

impl ApprovalSettings {
    fn read(mut table: TableReader) -> Result<Self, String> {
        table.only(&["timeout_seconds", "wait_seconds", "allow_terminal", "telegram"])?;
        Ok(Self {
            timeout_seconds: table.number("timeout_seconds", 1..=DAY_SECONDS)?,
            wait_seconds: table.number("wait_seconds", 1..=DAY_SECONDS)?,
            allow_terminal: table.or_default("allow_terminal")?,
            telegram: table.table("telegram")?.map(Telegram::read).transpose()?,
        })
    }

    /// How long a prompt stays open.
    pub fn prompt_seconds(&self) -> u64 {
        let telegram = self.telegram.as_ref().and_then(|telegram| telegram.timeout_seconds);
        telegram.or(self.timeout_seconds).unwrap_or(PROMPT_SECONDS)
    }

    /// How long a call waits before it is told that approval is pending.
    pub fn call_wait_seconds(&self) -> u64 {
        self.wait_seconds.unwrap_or(WAIT_SECONDS)
    }
}

impl Telegram {
    fn read(mut table: TableReader) -> Result<Self, String> {
        table.only(&[
            "bot_token_secret",
            "chat_id",
            "allowed_users",
            "timeout_seconds",
            "desktop_fallback",
            "api_url",
        ])?;
        let telegram = Self {
            bot_token_secret: table.secret("bot_token_secret")?,
            chat_id: table.required("chat_id")?,
            allowed_users: table.or_default("allowed_users")?,
            timeout_seconds: table.number("timeout_seconds", 1..=DAY_SECONDS)?,
            desktop_fallback: table.or_default("desktop_fallback")?,
            api_url: table.optional("api_url")?,
        };
        if telegram.chat_id == 0 {
            return Err(table.problem("chat_id", "must not be 0"));
        }
        if telegram.chat_id < 0 && telegram.allowed_users.is_empty() {
            return Err(
                table.problem("allowed_users", "must list the user ids that may approve, as this chat is a group")
            );
        }
        if let Some(url) = &telegram.api_url {
            Origin::of(url).map_err(|problem| table.problem("api_url", problem))?;
        }
        Ok(telegram)
    }

    pub fn url(&self) -> &str {
        self.api_url.as_deref().unwrap_or("https://api.telegram.org")
    }

    fn describe(&self) -> String {
        let users = match self.allowed_users.as_slice() {
            [] => String::new(),
            users => format!(" (users {})", some_of(users.iter().map(u64::to_string), usize::MAX)),
        };
        let fallback = if self.desktop_fallback { ", or else on the desktop" } else { "" };
        format!(
            "chat {}{users} approves, with the secret {} sent to {}{fallback}",
            self.chat_id,
            self.bot_token_secret,
            self.url()
        )
    }
}

impl Network {
    fn read(mut table: TableReader) -> Result<Self, String> {
        table.only(&["proxy", "proxy_auth", "no_proxy", "ca_file"])?;
        let proxy: Option<String> = table.optional("proxy")?;
        if let Some(url) = &proxy
            && Origin::of_any(url).map_err(|problem| table.problem("proxy", problem))?.https
        {
            return Err(table.problem("proxy", "must start with http:// (TLS to the upstream runs inside the tunnel)"));
        }
        let login = |mut table: TableReader| {
            table.only(&["username", "secret"])?;
            Ok::<_, String>(ProxyLogin { username: table.required("username")?, secret: table.secret("secret")? })
        };
        Ok(Self {
            proxy,
            proxy_auth: table.table("proxy_auth")?.map(login).transpose()?,
            no_proxy: table.or_default("no_proxy")?,
            ca_file: table.optional("ca_file")?,
            ca_certificates: None,
        })
    }

    /// The proxy for `origin`. Plain HTTP never goes through one, which could read the key.
    pub fn proxy_for(&self, origin: &Origin) -> Option<&str> {
        let exempt = self.no_proxy.iter().any(|entry| {
            let domain = entry.trim().trim_start_matches(['*', '.']).to_ascii_lowercase();
            domain.is_empty() || origin.host == domain || origin.host.ends_with(&format!(".{domain}"))
        });
        self.proxy.as_deref().filter(|_| origin.https && !exempt)
    }
}
