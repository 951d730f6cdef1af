//! `server` and `run`.

use std::io::{BufRead, IsTerminal};

use admin::{Admin, Terminal};
use anyhow::{Context as _, Result, ensure};
use protocol::text::visible;
use secrecy::SecretString;
use vault::Catalog;
use vault::owner::Channel;

use crate::context::Context;
use crate::edit::ConfigEdit;
use crate::output::{warn, warn_of_each};
use crate::scan::detect::detect;
use crate::wrap::{self, NewServer};

#[derive(clap::Subcommand)]
pub enum Server {
    Add(Add),
    /// List the wrapped servers
    #[command(after_help = "Example:\n  mcp-warden server list")]
    List,
    /// Delete a wrapped server and its secrets
    #[command(after_help = "Example:\n  mcp-warden server remove wiki")]
    Remove {
        /// The server
        name: String,
    },
    /// Agree to a server as it now is, so that `run` need not ask
    #[command(after_help = "Example:\n  mcp-warden server confirm wiki")]
    Confirm {
        /// The server
        name: String,
    },
}

/// Wrap an MCP server, so that its secrets come from the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden server add wiki --env WIKI_TOKEN -- node /opt/wiki/server.js")]
pub struct Add {
    /// The name that `run` will take
    name: String,
    /// A variable that holds a secret. Its value is asked for, or read as a line of input, unless it is stored
    #[arg(long, value_name = "VAR")]
    env: Vec<String>,
    /// A variable to pass on although it could load code or looks like a secret
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
    /// Replace a server of this name
    #[arg(long)]
    force: bool,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    words: Vec<String>,
}

impl Server {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context)?,
            Self::List => list(context)?,
            Self::Remove { name } => {
                let mut edit = ConfigEdit::begin(&context.home)?;
                edit.remove("server", &name)?;
                context.admin_with_store()?.forget_server(&name)?;
                edit.save()?;
                eprintln!("Removed server `{name}` and its secrets.");
            }
            Self::Confirm { name } => {
                let catalog = Catalog::read(&context.home)?;
                let admin = context.admin()?;
                let wrapped = wrap::resolve(wrap::find(&catalog, &name)?)?;
                if !admin.is_server_sealed(&wrapped)? {
                    admin.confirm_server(&wrapped)?;
                }
                eprintln!("Server `{name}` is confirmed.");
            }
        }
        Ok(())
    }
}

fn list(context: &Context) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    warn_of_each(&catalog.warnings);
    if catalog.servers.is_empty() {
        println!("(no servers)");
    }
    for server in &catalog.servers {
        println!("{:24} {}  [{}]", server.name, visible(&server.command_line()), server.env.join(", "));
    }
    Ok(())
}

impl Add {
    fn run(self, context: &Context) -> Result<()> {
        ensure!(
            !self.env.iter().any(|name| name.contains('=')),
            "--env takes a name only. The value is asked for, so that it stays out of your history"
        );
        ensure!(
            self.words.iter().all(|word| detect("", word).is_none()),
            "an argument holds a key, which would be stored in plain text. Use --env"
        );
        let mut edit = ConfigEdit::begin(&context.home)?;
        if edit.has("server", &self.name) {
            ensure!(self.force, "there already is a server `{}`. Add --force to replace it", self.name);
            edit.remove("server", &self.name)?;
        }
        let server =
            NewServer { name: &self.name, words: &self.words, env: &self.env, pass_env: self.pass_env, path: None };
        edit.append("server", server.table())?;
        let after = edit.after()?;
        let admin = context.admin_with_store()?;
        let mut secrets = Secrets::JustGiven;
        for (variable, secret) in self.env.iter().zip(wrap::find(&after, &self.name)?.secrets()) {
            if admin.has_secret(&secret)? {
                secrets = Secrets::AlreadyStored;
            } else {
                let value = read_value(context, variable)?;
                admin.add_secret(&secret, &value).with_context(|| variable.clone())?;
            }
        }
        edit.save()?;
        eprintln!("Added server `{0}`. Have the client run `mcp-warden run {0}`.", self.name);
        after_wrapping(context, &admin, &self.name, secrets)
    }
}

fn read_value(context: &Context, variable: &str) -> Result<SecretString> {
    if std::io::stdin().is_terminal() {
        return context.terminal.read_hidden(&format!("Value of {variable}: "));
    }
    let line =
        std::io::stdin().lock().lines().next().with_context(|| format!("the input has no line for {variable}"))?;
    let line = zeroize::Zeroizing::new(line?);
    Ok(line.trim_start_matches('\u{feff}').into())
}

/// Where a new server's secrets came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    /// Whoever ran the command had them all, and so gains nothing from the server.
    JustGiven,
    /// At least one was in the store before.
    AlreadyStored,
}

/// Where there is nobody to ask, a server whose secrets were only just handed over is sealed at once.
pub fn after_wrapping(context: &Context, admin: &Admin<'_>, name: &str, secrets: Secrets) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    match wrap::resolve(wrap::find(&catalog, name)?) {
        Err(error) => warn(format!("{error:#}")),
        Ok(wrapped) if admin.is_server_sealed(&wrapped)? => {}
        Ok(wrapped) if secrets == Secrets::JustGiven && admin.channel() == Channel::Unguarded => {
            admin.confirm_server(&wrapped)?
        }
        Ok(_) => eprintln!("Its first start will need your approval. To give it now: mcp-warden server confirm {name}"),
    }
    Ok(())
}

pub fn run(context: &Context, name: &str) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    let server = wrap::find(&catalog, name)?;
    match context.admin()?.run_server(&wrap::resolve(server)?, wrap::inherited(server))? {}
}
