//! Calling the Bot API through teloxide, with our own time limits, retries and error messages.
//!
//! teloxide's `Bot` prints the token in `Debug`, and its errors can quote a page that echoes the token. So no type here
//! derives `Debug`, and a [`RequestError`] becomes text only in [`Api::explain`].

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use protocol::REDACTION_MARK;
use protocol::desk::{Bot, DeskError};
use teloxide_core::requests::{Output, Request};
use teloxide_core::{ApiError, RequestError};

pub const USUAL_TIME_LIMIT: Duration = Duration::from_secs(20);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const MOST_TRIES: usize = 4;

pub struct Api {
    pub requests: teloxide_core::Bot,
}

pub enum CallError {
    /// Holds Telegram's description of the error.
    Refused(String),
    HasWebhook,
    RetryAfter(Duration),
    ChatMoved(i64),
    NotTheBotApi,
    TimedOut,
    Unreachable,
}

impl Api {
    pub fn new(bot: &Bot) -> Result<Self> {
        let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
        ensure!(bot.token.bytes().all(is_token_byte), "the secret `{}` is not a bot token", bot.token_secret);
        // teloxide would keep a final slash as an empty segment of the path.
        let url = bot.api_url.trim_end_matches('/').parse()?;
        Ok(Self { requests: teloxide_core::Bot::with_client(bot.token.as_str(), http_client(bot)?).set_api_url(url) })
    }

    /// Waits and tries again when Telegram says that we are too fast.
    pub async fn call<R: Request<Err = RequestError>>(&self, request: R) -> Result<Output<R>> {
        let mut tries = 1;
        loop {
            match call_once(request.send_ref(), USUAL_TIME_LIMIT).await {
                Err(CallError::RetryAfter(wait)) if tries < MOST_TRIES && wait <= LONGEST_BACKOFF => {
                    tokio::time::sleep(wait).await
                }
                result => return result.map_err(|error| self.explain(error)),
            }
            tries += 1;
        }
    }

    pub fn explain(&self, error: CallError) -> anyhow::Error {
        let cause = match error {
            CallError::Refused(description) => {
                format!("{description}. Check the token and `chat_id`, and that you have started the bot")
            }
            CallError::HasWebhook => return DeskError::BotHasWebhook.into(),
            CallError::RetryAfter(wait) => format!("too many requests; try again in {}s", wait.as_secs()),
            CallError::ChatMoved(chat) => format!("the group's `chat_id` is now {chat}"),
            CallError::NotTheBotApi => "the reply is not the Bot API's. Check `api_url`".to_owned(),
            CallError::TimedOut => return anyhow!("Telegram does not answer"),
            CallError::Unreachable => {
                let url = self.requests.api_url();
                format!("cannot reach {}. Check the network and `api_url`", url.as_str().trim_end_matches('/'))
            }
        };
        anyhow!("Telegram: {}", cause.replace(secret_part(self.requests.token()), REDACTION_MARK))
    }
}

pub async fn call_once<T>(
    request: impl IntoFuture<Output = Result<T, RequestError>>,
    time_limit: Duration,
) -> Result<T, CallError> {
    match tokio::time::timeout(time_limit, request).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(CallError::TimedOut),
    }
}

/// Uses the config's proxy and authorities, and no proxy from the environment. teloxide's own client would end a long
/// poll after 17 seconds, so this client has no time limit and [`call_once`] sets one for each request.
fn http_client(bot: &Bot) -> Result<reqwest::Client> {
    let mut client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    if let Some(proxy) = &bot.proxy {
        // The error is dropped because it could quote the proxy's password.
        let proxy = reqwest::Proxy::all(proxy.as_str()).ok().context("the proxy's URL cannot be used")?;
        client = client.proxy(proxy);
    }
    if let Some(roots) = &bot.extra_roots {
        for root in reqwest::Certificate::from_pem_bundle(roots.as_bytes())? {
            client = client.add_root_certificate(root);
        }
    }
    Ok(client.build()?)
}

/// A token is the bot's public id, a colon and the secret.
fn secret_part(token: &str) -> &str {
    match token.rsplit_once(':') {
        Some((_, secret)) if !secret.is_empty() => secret,
        _ => token,
    }
}

impl From<RequestError> for CallError {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Api(error) => error.into(),
            RequestError::RetryAfter(wait) => Self::RetryAfter(wait.duration()),
            RequestError::MigrateToChatId(chat) => Self::ChatMoved(chat.0),
            RequestError::InvalidJson { .. } => Self::NotTheBotApi,
            RequestError::Network(error) if error.is_timeout() => Self::TimedOut,
            RequestError::Network(_) | RequestError::Io(_) => Self::Unreachable,
        }
    }
}

impl From<ApiError> for CallError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::CantGetUpdates => Self::HasWebhook,
            // Telegram gives this conflict no code of its own, and teloxide knows only a shorter description of it.
            ApiError::Unknown(description) if description.contains("webhook is active") => Self::HasWebhook,
            ApiError::Unknown(description) => Self::Refused(description),
            ApiError::InvalidToken => Self::Refused("Unauthorized".to_owned()),
            known => Self::Refused(known.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use teloxide_core::types::{ChatId, Seconds};

    use super::*;

    const TOKEN: &str = "7001234:AAH-t3stT0kenOfTheB0t";

    #[test]
    fn an_error_names_its_cause_and_never_the_token() {
        let client = reqwest::Client::builder().tls_built_in_root_certs(false).build().unwrap();
        let api = Api { requests: teloxide_core::Bot::with_client(TOKEN, client) };
        let described = |text: &str| RequestError::Api(serde_json::from_value(text.into()).unwrap());
        let page = format!("<h1>No /bot{TOKEN}/SendMessage</h1>");
        let not_json = Arc::new(serde_json::from_str::<()>(&page).unwrap_err());
        let cases = [
            (described("Unauthorized"), "Telegram: Unauthorized. Check the token"),
            (described("Bad Request: chat not found"), "Telegram: Bad Request: chat not found. Check the token"),
            (described(&format!("Bad Request: /bot{TOKEN}/x")), "Telegram: Bad Request: /bot7001234:"),
            (
                described("Conflict: can't use getUpdates method while webhook is active; use deleteWebhook"),
                "Telegram: the bot has a webhook",
            ),
            (RequestError::RetryAfter(Seconds::from_seconds(40)), "Telegram: too many requests; try again in 40s"),
            (RequestError::MigrateToChatId(ChatId(-1007)), "Telegram: the group's `chat_id` is now -1007"),
            (RequestError::InvalidJson { source: not_json, raw: page.into() }, "Telegram: the reply is not the Bot"),
        ];
        for (error, start) in cases {
            let explained = api.explain(error.into());
            assert!(explained.to_string().starts_with(start), "{explained}");
            assert!(!format!("{explained:?}").contains("t3stT0ken"));
        }
    }
}
