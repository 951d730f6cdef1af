//! `[approval]` and `[network]`. The store keeps the confirmed copy in this shape, so new fields need defaults.

use serde::{Deserialize, Serialize};

use crate::origin::Origin;

const PROMPT_SECONDS: u64 = 300;
/// Most clients give up on a call after 60 seconds.
const WAIT_SECONDS: u64 = 45;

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
    /// Lets a terminal take the place of the desktop's prompts even where no passphrase can prove the owner.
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
    /// The certificates that `ca_file` held when the file was read.
    pub ca_certificates: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProxyLogin {
    pub username: String,
    pub secret: String,
}

impl Settings {
    /// The secrets that the settings use, which no preset may name.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let bot = self.approval.telegram.iter().map(|telegram| telegram.bot_token_secret.as_str());
        bot.chain(self.network.proxy_auth.iter().map(|login| login.secret.as_str()))
    }
}

impl ApprovalSettings {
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
    pub fn url(&self) -> &str {
        self.api_url.as_deref().unwrap_or("https://api.telegram.org")
    }
}

impl Network {
    /// The proxy for `origin`. Plain HTTP never goes through one, which could read the key.
    pub fn proxy_for(&self, origin: &Origin) -> Option<&str> {
        let exempt = self.no_proxy.iter().any(|entry| {
            let domain = entry.trim().trim_start_matches(['*', '.']).to_ascii_lowercase();
            domain.is_empty() || origin.host == domain || origin.host.ends_with(&format!(".{domain}"))
        });
        self.proxy.as_deref().filter(|_| origin.https && !exempt)
    }
}
