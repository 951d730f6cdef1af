//! `[approval]` and `[network]`. The store keeps the confirmed copy in this shape, so new fields need defaults.

use serde::{Deserialize, Serialize};

use super::http::Origin;
use super::keys::Keys;
use crate::text::{duration, some_of};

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
    pub(super) fn read(config: &mut Keys) -> Result<Self, String> {
        let (approval, network) = (config.table("approval"), config.table("network"));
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
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let (approval, network) = (&self.approval, &self.network);
        let mut lines = vec![("Telegram", approval.telegram.as_ref().map_or("off".to_owned(), Telegram::describe))];
        lines.push(("Prompts stay open", duration(approval.prompt_seconds())));
        if approval.allow_terminal {
            lines.push(("Terminal", "any terminal of this user may approve, an agent's too".to_owned()));
        }
        lines.push(("Proxy", network.proxy.clone().unwrap_or_else(|| "none".to_owned())));
        let login = |login: &ProxyLogin| format!("{}, with the secret {}", login.username, login.secret);
        lines.extend(network.proxy_auth.as_ref().map(|auth| ("Proxy login", login(auth))));
        lines.extend((!network.no_proxy.is_empty()).then(|| ("Not proxied", some_of(&network.no_proxy, 30))));
        lines.extend(network.ca_file.clone().map(|file| ("Also trusted for every host", file)));
        lines
    }
}

impl ApprovalSettings {
    fn read(mut keys: Keys) -> Result<Self, String> {
        keys.only(&["timeout_seconds", "wait_seconds", "allow_terminal", "telegram"])?;
        Ok(Self {
            timeout_seconds: keys.number("timeout_seconds", 1..=DAY_SECONDS)?,
            wait_seconds: keys.number("wait_seconds", 1..=DAY_SECONDS)?,
            allow_terminal: keys.or_default("allow_terminal")?,
            telegram: keys.table("telegram")?.map(Telegram::read).transpose()?,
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
    fn read(mut keys: Keys) -> Result<Self, String> {
        keys.only(&["bot_token_secret", "chat_id", "allowed_users", "timeout_seconds", "desktop_fallback", "api_url"])?;
        let telegram = Self {
            bot_token_secret: keys.secret("bot_token_secret")?,
            chat_id: keys.required("chat_id")?,
            allowed_users: keys.or_default("allowed_users")?,
            timeout_seconds: keys.number("timeout_seconds", 1..=DAY_SECONDS)?,
            desktop_fallback: keys.or_default("desktop_fallback")?,
            api_url: keys.optional("api_url")?,
        };
        if telegram.chat_id == 0 {
            return Err(keys.problem("chat_id", "must not be 0"));
        }
        if telegram.chat_id < 0 && telegram.allowed_users.is_empty() {
            return Err(
                keys.problem("allowed_users", "must list the user ids that may approve, as this chat is a group")
            );
        }
        if let Some(url) = &telegram.api_url {
            Origin::of(url).map_err(|problem| keys.problem("api_url", problem))?;
        }
        Ok(telegram)
    }

    pub fn url(&self) -> &str {
        self.api_url.as_deref().unwrap_or("https://api.telegram.org")
    }

    /// Whether a press or a command counts. A private chat's id is its user's id.
    pub fn is_owner(&self, chat: i64, user: u64) -> bool {
        chat == self.chat_id && (self.allowed_users.contains(&user) || u64::try_from(chat) == Ok(user))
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
    fn read(mut keys: Keys) -> Result<Self, String> {
        keys.only(&["proxy", "proxy_auth", "no_proxy", "ca_file"])?;
        let proxy: Option<String> = keys.optional("proxy")?;
        if let Some(url) = &proxy
            && Origin::of_any(url).map_err(|problem| keys.problem("proxy", problem))?.https
        {
            return Err(keys.problem("proxy", "must start with http:// (TLS to the upstream runs inside the tunnel)"));
        }
        let login = |mut keys: Keys| {
            keys.only(&["username", "secret"])?;
            Ok::<_, String>(ProxyLogin { username: keys.required("username")?, secret: keys.secret("secret")? })
        };
        Ok(Self {
            proxy,
            proxy_auth: keys.table("proxy_auth")?.map(login).transpose()?,
            no_proxy: keys.or_default("no_proxy")?,
            ca_file: keys.optional("ca_file")?,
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
