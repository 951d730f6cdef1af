//! The user's side of MCP's OAuth: the link, the browser and its way back. A vault makes every request.

use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use channel::{Receiver, Sender};
use login::browser;
use login::callback::Callback;
use protocol::login::{FromLoginVault, Link, ToLoginVault};
use protocol::text::all_of;
use sandbox::writable::Writable;
use state::home::Home;

use crate::pair;

const OUT_OF_TURN: &str = "the vault spoke out of turn";

pub struct Options {
    pub port: Option<u16>,
    pub opens_browser: bool,
}

pub struct LoggedIn {
    pub has_refresh_token: bool,
}

struct LoginVault {
    sender: Sender<ToLoginVault>,
    receiver: Receiver<FromLoginVault>,
}

pub fn log_in(home: &Home, server: &str, options: Options) -> Result<LoggedIn> {
    with_vault(home, server, async |mut vault| {
        let callback = Callback::listen(options.port).await?;
        vault.sender.send(&ToLoginVault::LogIn { port: callback.port })?;
        let FromLoginVault::Link(link) = vault.receive().await? else { bail!(OUT_OF_TURN) };
        show(&link, options.opens_browser);
        let last_word = tokio::select! {
            // A lock ends the wait.
            last_word = vault.receive() => last_word?,
            response = callback.answer(&link.state) => {
                vault.sender.send(&ToLoginVault::Response(response?))?;
                vault.receive().await?
            }
        };
        let FromLoginVault::LoggedIn { has_refresh_token } = last_word else { bail!(OUT_OF_TURN) };
        Ok(LoggedIn { has_refresh_token })
    })
}

/// Has the issuer revoke the server's tokens. They stay in the store.
pub fn revoke(home: &Home, server: &str) -> Result<()> {
    with_vault(home, server, async |mut vault| {
        vault.sender.send(&ToLoginVault::Revoke)?;
        let FromLoginVault::Revoked = vault.receive().await? else { bail!(OUT_OF_TURN) };
        Ok(())
    })
}

/// The start of the process that [`with_vault`] runs.
pub fn vault(home: Home, server: &str) -> Result<()> {
    let command = sandbox::spawn::parent()?;
    let desk = pair::start_desk(&home, Writable::default())?;
    vault::serve_login(&home, server, command, desk)
}

fn show(link: &Link, opens_browser: bool) {
    eprintln!("Open this link in a browser, and sign in (scopes: {}):", all_of(&link.scopes));
    println!("{}", link.url);
    eprintln!("A browser on another machine ends on a page that does not load. Paste that page's address here.");
    if opens_browser {
        browser::open(&link.url);
    }
}

fn with_vault<T>(home: &Home, server: &str, work: impl AsyncFnOnce(LoginVault) -> Result<T>) -> Result<T> {
    let arguments = [&pair::arguments_of("__login-vault", home)[..], &["--".into(), server.into()]].concat();
    let (mut process, socket) = sandbox::spawn::peer(&arguments)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async { work(LoginVault::on(socket)?).await });
    // This closes the socket, and the vault ends once its row has an outcome.
    drop(runtime);
    process.wait()?;
    outcome
}

impl LoginVault {
    fn on(socket: UnixStream) -> Result<Self> {
        let (sender, receiver) = channel::open(socket)?;
        Ok(Self { sender, receiver })
    }

    async fn receive(&mut self) -> Result<FromLoginVault> {
        match self.receiver.receive().await?.context("the vault ended before it answered")? {
            FromLoginVault::Failed { reason } => bail!(reason),
            message => Ok(message),
        }
    }
}
