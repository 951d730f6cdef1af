//! What the desk needs to serve the Telegram bot. The bot's token and the proxy's password are the only
//! secrets that the desk gets.

use anyhow::{Context, Result};
use policy::{Network, Origin, Settings, url_encoded};
use protocol::desk::Bot;
use secrecy::ExposeSecret;
use state::store::Store;
use zeroize::Zeroizing;

pub fn bot(store: &Store, settings: &Settings) -> Result<Bot> {
    let telegram = settings.approval.telegram.as_ref().context("Telegram is not configured")?;
    let origin = Origin::of(telegram.url()).map_err(anyhow::Error::msg)?;
    let proxy = proxy_url(store, &settings.network, &origin)?;
    let token = store.secret(&telegram.bot_token_secret)?;
    Ok(Bot {
        api_url: telegram.url().to_owned(),
        chat_id: telegram.chat_id,
        allowed_users: telegram.allowed_users.clone(),
        token_secret: telegram.bot_token_secret.clone(),
        token: Zeroizing::new(token.expose_secret().trim().to_owned()),
        proxy,
        extra_roots: settings.network.ca_certificates.clone(),
    })
}

/// The proxy's URL with its user name and password in it, which is how the desk's HTTP client takes them.
fn proxy_url(store: &Store, network: &Network, origin: &Origin) -> Result<Option<Zeroizing<String>>> {
    let Some(url) = network.proxy_for(origin) else { return Ok(None) };
    let Some(login) = &network.proxy_auth else { return Ok(Some(Zeroizing::new(url.to_owned()))) };
    let password = store.secret(&login.secret)?;
    let host = url.split_once("://").map_or(url, |(_, host)| host);
    let user = url_encoded(&login.username);
    Ok(Some(Zeroizing::new(format!("http://{user}:{}@{host}", url_encoded(password.expose_secret())))))
}
