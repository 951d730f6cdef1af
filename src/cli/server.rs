//! `server` and `run`.

use std::io::{BufRead, IsTerminal};

use anyhow::{Context as _, Result, bail, ensure};
use protocol::config;
use protocol::text::{some_of, visible};
use secrecy::SecretString;
use vault::admin::{Admin, Terminal};
use vault::catalog::Catalog;
use vault::owner::Channel;

use super::{Context, warn};
use crate::edit::ConfigEdit;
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
            Self::List => {
                let catalog = Catalog::read(&context.home)?;
                catalog.warnings.iter().for_each(warn);
                if catalog.servers.is_empty() {
                    println!("(no servers)");
                }
                catalog
                    .servers
                    .iter()
                    .for_each(|it| println!("{:24} {}  [{}]", it.name, visible(&it.command_line()), it.env.join(", ")));
            }
            Self::Remove { name } => {
                let mut edit = ConfigEdit::begin(&context.home)?;
                edit.remove("server", &name)?;
                context.admin_with_store()?.forget_server(&name)?;
                edit.save()?;
                eprintln!("Removed server `{name}` and its secrets.");
            }
            Self::Confirm { name } => {
                let (catalog, admin) = (Catalog::read(&context.home)?, context.admin()?);
                let wrapped = wrap::resolve(find(&catalog, &name)?)?;
                if !admin.is_server_sealed(&wrapped)? {
                    admin.confirm_server(&wrapped)?;
                }
                eprintln!("Server `{name}` is confirmed.");
            }
        }
        Ok(())
    }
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
        edit.append(
            "server",
            NewServer { name: &self.name, words: &self.words, env: &self.env, pass_env: self.pass_env, path: None }
                .table(),
        )?;
        let (after, admin) = (edit.after()?, context.admin_with_store()?);
        let mut all_are_new = true;
        for (variable, secret) in self.env.iter().zip(find(&after, &self.name)?.secrets()) {
            match admin.has_secret(&secret)? {
                true => all_are_new = false,
                false => {
                    admin.add_secret(&secret, &read_value(context, variable)?).with_context(|| variable.clone())?
                }
            }
        }
        edit.save()?;
        eprintln!("Added server `{0}`. Have the client run `mcp-warden run {0}`.", self.name);
        after_wrapping(context, &admin, &self.name, all_are_new)
    }
}

fn read_value(context: &Context, variable: &str) -> Result<SecretString> {
    if std::io::stdin().is_terminal() {
        return context.terminal.read_hidden(&format!("Value of {variable}: "));
    }
    let line = std::io::stdin().lock().lines().next().transpose()?.map(zeroize::Zeroizing::new);
    Ok(line.with_context(|| format!("the input has no line for {variable}"))?.trim_start_matches('\u{feff}').into())
}

/// Where there is nobody to ask, a server whose secrets were only just handed over is sealed at once.
pub fn after_wrapping(context: &Context, admin: &Admin<'_>, name: &str, secrets_are_new: bool) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    match wrap::resolve(find(&catalog, name)?) {
        Err(error) => warn(format!("{error:#}")),
        Ok(wrapped) if admin.is_server_sealed(&wrapped)? => {}
        Ok(wrapped) if secrets_are_new && admin.channel() == Channel::Unguarded => admin.confirm_server(&wrapped)?,
        Ok(_) => eprintln!("Its first start will need your approval. To give it now: mcp-warden server confirm {name}"),
    }
    Ok(())
}

pub fn run(context: &Context, name: &str) -> Result<()> {
    let catalog = Catalog::read(&context.home)?;
    let server = find(&catalog, name)?;
    match context.admin()?.run_server(&wrap::resolve(server)?, wrap::inherited(server))? {}
}

fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a config::Server> {
    if let Some(server) = catalog.servers.iter().find(|server| server.name == name) {
        return Ok(server);
    }
    match catalog.warnings.iter().find(|warning| warning.starts_with(&format!("server `{name}`"))) {
        Some(problem) => bail!("{problem}"),
        None => bail!(
            "there is no server `{}`. Servers: {}",
            visible(name),
            some_of(catalog.servers.iter().map(|server| &server.name), 20)
        ),
    }
}
