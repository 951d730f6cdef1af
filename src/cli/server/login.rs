//! `server login` and `server logout`.

use admin::Catalog;
use anyhow::Result;
use login::Options;
use protocol::login::Link;
use protocol::text::all_of;

use crate::context::Context;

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
        let options = Options { port: self.port, opens_browser: !self.no_browser };
        let logged_in = login::log_in(&context.editor(), name, &options, show)?;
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
    if !login::log_out(&context.home, &context.terminal, &context.admin()?, name)? {
        eprintln!("Nobody is signed in to server `{name}`.");
    }
    Ok(())
}
