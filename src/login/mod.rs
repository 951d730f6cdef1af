//! MCP's OAuth, from a server's URL to its first tokens. The vault refreshes them from then on.

mod authorization;
mod browser;
mod callback;
mod client;
mod discovery;
mod requests;
mod tokens;

use admin::Admin;
use anyhow::Result;
use policy::{LoginSettings, Remote};
use protocol::stored_login::StoredLogin;
use protocol::text::{all_of, visible};
use vault::WrappedServer;

use self::authorization::Authorization;
use self::callback::Callback;
use self::client::Client;
use self::requests::Requests;

pub struct Options {
    pub port: Option<u16>,
    pub opens_browser: bool,
}

pub async fn sign_in(
    admin: &Admin<'_>,
    wrapped: &WrappedServer<'_>,
    remote: &Remote,
    settings: &LoginSettings,
    options: Options,
) -> Result<StoredLogin> {
    let client_secret = admin.clear_login(wrapped)?;
    let authorities = wrapped.guard.authorities();
    let requests = Requests { admin, server: &remote.http.origin, authorities };
    let service = discovery::discover(&requests, remote).await?;
    let scopes = service.scopes_to_ask_for(&settings.scopes);
    let callback = Callback::listen(options.port).await?;
    let client = match &settings.client_id {
        Some(id) => Client::configured(&service.metadata, id, client_secret),
        None => Client::register(&requests, &service.metadata, &callback.url, &scopes).await?,
    };

    let authorization = Authorization::new(&service, &callback.url);
    let link = authorization.link(&requests, &client.id, &scopes)?;
    eprintln!("Open this link in a browser, and sign in (scopes: {}):", visible(&all_of(&scopes)));
    println!("{link}");
    eprintln!("A browser on another machine ends on a page that does not load. Paste that page's address here.");
    if options.opens_browser {
        browser::open(&link);
    }
    let code = authorization.code_in(&callback.answer(&authorization.state).await?)?;

    // The wait may have been long.
    admin.clear_login(wrapped)?;
    tokens::redeem(&requests, &remote.url, &authorization, client, &code).await
}
