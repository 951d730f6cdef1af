//! `server login` and `server logout`.

use anyhow::{Context as _, Result};
use vault::Catalog;

use crate::context::Context;
use crate::login::{self, Options};
use crate::wrap;

/// Sign in to a remote server with OAuth. The browser may be on another machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden server login tracker\n  \
    mcp-warden server login tracker --no-browser --port 8765")]
pub struct Login {
    /// The server
    name: String,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// For a client that is registered with the redirect http://127.0.0.1:PORT/callback [default: any free port]
    #[arg(long)]
    port: Option<u16>,
}

impl Login {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = &self.name;
        let catalog = Catalog::read(&context.home)?;
        let remote = wrap::find(&catalog, name)?.remote();
        let remote =
            remote.with_context(|| format!("server `{name}` has no `url`, and only a remote one has a login"))?;
        let settings = remote.login.as_ref().with_context(|| {
            format!("server `{name}` does not use OAuth. Give it `auth = {{ type = \"oauth\" }}` in config.toml first")
        })?;
        let wrapped = wrap::resolve(&catalog, name)?;
        let admin = context.admin_with_store()?;
        admin.confirm_server(&catalog, &wrapped)?;

        let options = Options { port: self.port, opens_browser: !self.no_browser };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let login = runtime.block_on(login::sign_in(&admin, &wrapped, remote, settings, options))?;
        admin.store_login(name, &login)?;
        eprintln!("Signed in to server `{name}`.");
        if login.refresh_token.is_none() {
            eprintln!("It gave no refresh token, so you will have to sign in again when its token expires.");
        }
        Ok(())
    }
}

pub fn log_out(context: &Context, name: &str) -> Result<()> {
    wrap::find(&Catalog::read(&context.home)?, name)?;
    if context.admin()?.remove_login(name)? {
        eprintln!("Deleted the tokens of server `{name}`. To revoke them too, use the service's own settings.");
    } else {
        eprintln!("Nobody is signed in to server `{name}`.");
    }
    Ok(())
}
