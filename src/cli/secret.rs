//! `secret`.

use admin::Adopted;
use admin::status::has_store;
use anyhow::Result;
use protocol::text::visible;
use setup::secrets;

use crate::context::Context;
use crate::terminal::read_secret;

#[derive(clap::Subcommand)]
pub enum Secret {
    /// Store a secret, or replace it. The value is asked for without echo, or read from a pipe
    #[command(
        after_help = "Examples:\n  mcp-warden secret add gh_pat\n  mcp-warden secret add deploy_key < ~/.ssh/deploy\n  mcp-warden secret add gh_pat --from-command -- pass show github"
    )]
    Add {
        /// The name that presets will use for it
        name: String,
        /// Run the command after -- whenever the value is needed, instead of storing it
        #[arg(long, requires = "command")]
        from_command: bool,
        /// A further variable to record for the command
        #[arg(long, value_name = "VAR", requires = "from_command")]
        env: Vec<String>,
        /// How long the command may take
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=300))]
        timeout_seconds: u64,
        /// Do not ask before a stored value is replaced
        #[arg(long, short)]
        yes: bool,
        /// The command and its arguments
        #[arg(last = true, requires = "from_command")]
        command: Vec<String>,
    },
    /// List the names of the stored secrets
    #[command(after_help = "Example:\n  mcp-warden secret list")]
    List,
    /// Copy the secrets of the original mcp-warden into the store. Nothing is deleted
    #[command(after_help = "Example:\n  mcp-warden secret adopt")]
    Adopt,
    /// Delete a secret. It first says what would be lost or broken, and asks
    #[command(after_help = "Example:\n  mcp-warden secret remove gh_pat")]
    Remove {
        /// The secret's name
        name: String,
        /// Do not ask. Needed without a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

impl Secret {
    pub fn run(self, context: &Context) -> Result<()> {
        let (home, terminal) = (&context.home, &context.terminal);
        match self {
            Self::Add { name, from_command: false, yes, .. } => {
                secrets::add(home, terminal, &name, yes, || read_secret(terminal, &format!("Value of {name}: ")))
            }
            Self::Add { name, env, timeout_seconds, command, yes, .. } => {
                let command = secrets::record_command(&command, &env, timeout_seconds)?;
                secrets::add_command(home, terminal, &name, yes, command)
            }
            Self::Adopt => adopt(context),
            Self::List => list(context),
            Self::Remove { name, yes } => secrets::remove(home, terminal, &name, yes),
        }
    }
}

fn list(context: &Context) -> Result<()> {
    let names = if has_store(&context.home)? { context.admin()?.secret_names()? } else { Vec::new() };
    if names.is_empty() {
        println!("(no secrets)");
    }
    for name in names {
        println!("{name}");
    }
    Ok(())
}

fn adopt(context: &Context) -> Result<()> {
    let outcomes = context.admin_with_store()?.adopt()?;
    for (name, outcome) in &outcomes {
        let result = match outcome {
            Ok(Adopted::Copied) => "copied".to_owned(),
            Ok(Adopted::AlreadyHere) => "already in the store".to_owned(),
            Ok(Adopted::Differs) => "the store has another value, which is kept".to_owned(),
            Err(error) => format!("NOT copied: {error:#}"),
        };
        println!("{}: {result}", visible(name));
    }
    anyhow::ensure!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()), "some secrets were not copied");
    if outcomes.is_empty() {
        eprintln!("The original mcp-warden has no secrets here. On Linux it loses them at a reboot.");
    } else {
        eprintln!("The original's entries are untouched. Next: `mcp-warden preset confirm`.");
    }
    Ok(())
}
