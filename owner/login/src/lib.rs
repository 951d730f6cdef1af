//! The user's side of MCP's OAuth: the link, the browser and its way back. A vault makes every request.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod browser;
mod callback;

use admin::{Admin, Catalog, Editor, Home, Terminal};
use anyhow::{Context, Result, bail, ensure};
use client::{Event, Exchange};
use policy::EntryId;
use protocol::login::{Link, LoggedIn, SignInTask};
use protocol::message::Payload;
use protocol::operation::Operation;
use supervisor::with_own_session;

use crate::callback::Callback;

const ENDED: &str = "the vault ended before it answered";

pub struct Options {
    pub port: Option<u16>,
    pub opens_browser: bool,
}

/// The owner confirms the server first, if it is new or changed. `show` gives the user the link.
pub fn log_in(editor: &Editor<'_>, server: &str, options: &Options, show: impl FnOnce(&Link)) -> Result<LoggedIn> {
    confirm_server(editor, server)?;
    with_own_session(editor.home, |session| {
        session.block_on(async {
            let callback = Callback::listen(options.port).await?;
            let task = SignInTask::LogIn { port: callback.port };
            let mut exchange =
                session.open_exchange("", Operation::SignIn { entry: EntryId::server(server).to_string(), task });
            let link: Link = serde_json::from_str(next_text(&mut exchange).await?.as_str())?;
            show(&link);
            if options.opens_browser {
                browser::open(&link.url);
            }
            let reply = tokio::select! {
                // A lock ends the wait.
                reply = next_text(&mut exchange) => reply?,
                response = callback.response(&link.state) => {
                    // If the exchange has ended meanwhile, its reply says why.
                    let _ = exchange.sender().send_message(&response?).await;
                    next_text(&mut exchange).await?
                }
            };
            Ok(serde_json::from_str(&reply)?)
        })
    })
}

fn confirm_server(editor: &Editor<'_>, name: &str) -> Result<()> {
    let catalog = Catalog::read(editor.home)?;
    let remote = catalog.find_server(name)?.remote();
    let remote = remote.with_context(|| format!("server `{name}` has no `url`, and only a remote one has a login"))?;
    ensure!(
        remote.login.is_some(),
        "server `{name}` does not use OAuth. Give it `auth = {{ type = \"oauth\" }}` in config.toml first"
    );
    let wrapped = admin::resolve_server(&catalog, name)?;
    (editor.open_or_create_store)()?.confirm_server(&catalog, &wrapped, &[])
}

/// Returns whether there was a login. Its tokens are deleted even where they cannot be revoked, as under the lock.
pub fn log_out(home: &Home, terminal: &dyn Terminal, admin: &Admin<'_>, server: &str) -> Result<bool> {
    if !admin.has_login(server)? {
        return Ok(false);
    }
    let revoked = revoke(home, server);
    admin.remove_login(server)?;
    match revoked {
        Ok(()) => terminal.tell(&format!("Revoked and deleted the tokens of server `{server}`.")),
        Err(error) => {
            terminal.tell(&format!("Deleted the tokens of server `{server}`."));
            terminal.warn(&format!("they are not revoked: {error:#}. To revoke them, use the service's own settings"));
        }
    }
    Ok(true)
}

/// Has the issuer revoke the server's tokens. They stay in the store.
fn revoke(home: &Home, server: &str) -> Result<()> {
    let operation = Operation::SignIn { entry: EntryId::server(server).to_string(), task: SignInTask::Revoke };
    with_own_session(home, |session| Ok(session.call("", operation)?))
}

/// The vault's next message or its result, as JSON.
async fn next_text(exchange: &mut Exchange) -> Result<String> {
    match exchange.next().await {
        Some(Event::Payload(Payload::Message(message))) => Ok(message.get().to_owned()),
        Some(Event::Reply(reply)) => Ok(reply?.get().to_owned()),
        _ => bail!(ENDED),
    }
}
