//! `server login` and `server logout`.

use admin::Admin;
use anyhow::{Context as _, Result};
use login::Options;
use protocol::login::Link;
use protocol::text::all_of;
use vault::Catalog;

use crate::context::Context;
use crate::output::warn;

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
        let remote = catalog.find_server(name)?.remote();
        let remote =
            remote.with_context(|| format!("server `{name}` has no `url`, and only a remote one has a login"))?;
        remote.login.as_ref().with_context(|| {
            format!("server `{name}` does not use OAuth. Give it `auth = {{ type = \"oauth\" }}` in config.toml first")
        })?;
        let wrapped = admin::resolve_server(&catalog, name)?;
        context.admin_with_store()?.confirm_server(&catalog, &wrapped, &[])?;

        let options = Options { port: self.port, opens_browser: !self.no_browser };
        let logged_in = login::log_in(&context.home, name, &options, show)?;
        eprintln!("Signed in to server `{name}`.");
        if !logged_in.has_refresh_token {
            eprintln!("It gave no refresh token, so you will have to sign in again when its token expires.");
        }
        Ok(())
    }
}

fn show(link: &Link) {
    eprintln!("Open this link in a browser, and sign in (scopes: {}):", all_of(&link.scopes));
    println!("{}", link.url);
    eprintln!("A browser on another machine ends on a page that does not load. Paste that page's address here.");
}

pub fn log_out(context: &Context, name: &str) -> Result<()> {
    Catalog::read(&context.home)?.find_server(name)?;
    if !end_login(context, &context.admin()?, name)? {
        eprintln!("Nobody is signed in to server `{name}`.");
    }
    Ok(())
}

/// Returns whether there was one. Its tokens are deleted even where they cannot be revoked, as under the lock.
pub fn end_login(context: &Context, admin: &Admin<'_>, name: &str) -> Result<bool> {
    if !admin.has_login(name)? {
        return Ok(false);
    }
    let revoked = login::revoke(&context.home, name);
    admin.remove_login(name)?;
    match revoked {
        Ok(()) => eprintln!("Revoked and deleted the tokens of server `{name}`."),
        Err(error) => {
            eprintln!("Deleted the tokens of server `{name}`.");
            warn(format!("they are not revoked: {error:#}. To revoke them, use the service's own settings"));
        }
    }
    Ok(true)
}
