//! Calling the Bot API. No error quotes a URL or a page, either of which can hold the token.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use protocol::REDACTION_MARK;
use protocol::desk::{BOT_HAS_WEBHOOK, Bot};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zeroize::Zeroizing;

pub const USUAL_TIME_LIMIT: Duration = Duration::from_secs(20);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const MOST_TRIES: usize = 4;

pub struct Api {
    client: reqwest::Client,
    url: reqwest::Url,
    token: Zeroizing<String>,
}

pub enum ApiError {
    /// With Telegram's own words.
    Refused(String),
    HasWebhook,
    RetryAfter(Duration),
    ChatMoved(i64),
    NotTheBotApi,
    NoAnswer,
    Unreachable,
}

#[derive(Deserialize)]
struct Envelope<T> {
    ok: bool,
    result: Option<T>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: ErrorParameters,
}

#[derive(Default, Deserialize)]
struct ErrorParameters {
    retry_after: Option<u32>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub fn new(bot: &Bot) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
        ensure!(bot.token.bytes().all(is_plain), "the secret `{}` is not a bot token", bot.token_secret);
        let proxy = bot.proxy.as_ref().map(|proxy| proxy.as_str());
        let client = crate::network::http_client(proxy, bot.extra_roots.as_deref())?
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Self { client, url: bot.api_url.parse()?, token: bot.token.clone() })
    }

    /// Waits and tries again when Telegram says that we are too fast.
    pub async fn call<T: DeserializeOwned>(&self, method: &str, body: &Value) -> Result<T> {
        let mut tries = 1;
        loop {
            match self.call_once(method, body, USUAL_TIME_LIMIT).await {
                Err(ApiError::RetryAfter(wait)) if tries < MOST_TRIES && wait <= LONGEST_BACKOFF => {
                    tokio::time::sleep(wait).await
                }
                result => return result.map_err(|error| self.explain(error)),
            }
            tries += 1;
        }
    }

    pub async fn call_once<T: DeserializeOwned>(
        &self,
        method: &str,
        body: &Value,
        time_limit: Duration,
    ) -> Result<T, ApiError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/bot{}/{method}", self.url.path().trim_end_matches('/'), self.token.as_str()));
        let request =
            self.client.post(url).timeout(time_limit).header(CONTENT_TYPE, "application/json").body(body.to_string());
        let bytes = request.send().await?.bytes().await?;
        serde_json::from_slice::<Envelope<T>>(&bytes).map_err(|_| ApiError::NotTheBotApi)?.into_result()
    }

    pub fn explain(&self, error: ApiError) -> anyhow::Error {
        let cause = match error {
            ApiError::Refused(words) => {
                format!("{words}. Check the token and `chat_id`, and that you have started the bot")
            }
            ApiError::HasWebhook => BOT_HAS_WEBHOOK.to_owned(),
            ApiError::RetryAfter(wait) => format!("too many requests; try again in {}s", wait.as_secs()),
            ApiError::ChatMoved(chat) => format!("the group's `chat_id` is now {chat}"),
            ApiError::NotTheBotApi => "the reply is not the Bot API's. Check `api_url`".to_owned(),
            ApiError::NoAnswer => return anyhow!("Telegram does not answer"),
            ApiError::Unreachable => {
                format!("cannot reach {}. Check the network and `api_url`", self.url.as_str().trim_end_matches('/'))
            }
        };
        let secret_half = self.token.rsplit(':').next().filter(|half| !half.is_empty()).unwrap_or(&self.token);
        anyhow!("Telegram: {}", cause.replace(secret_half, REDACTION_MARK))
    }
}

impl<T> Envelope<T> {
    fn into_result(self) -> Result<T, ApiError> {
        if self.ok {
            return self.result.ok_or(ApiError::NotTheBotApi);
        }
        if let Some(seconds) = self.parameters.retry_after {
            return Err(ApiError::RetryAfter(Duration::from_secs(seconds.into())));
        }
        if let Some(chat) = self.parameters.migrate_to_chat_id {
            return Err(ApiError::ChatMoved(chat));
        }
        if self.description.contains("webhook is active") {
            return Err(ApiError::HasWebhook);
        }
        Err(ApiError::Refused(self.description))
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() { Self::NoAnswer } else { Self::Unreachable }
    }
}
