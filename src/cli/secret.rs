//! `secret`.

use admin::{Admin, Adopted, Terminal};
use anyhow::Result;
use detect::{is_guessable, known_key, looks_like_a_key};
use policy::{check_secret_name, check_stored_name};
use protocol::desk::SecretCommand;
use protocol::text::visible;
use secrecy::ExposeSecret;
use vault::Catalog;
use zeroize::Zeroizing;

use crate::context::Context;
use crate::output::warn;
use crate::terminal::read_secret;

/// The variables that a secret's command keeps from the moment when it was added. A final `_` makes a prefix.
const RECORDED: [&str; 16] = [
    "HOME",
    "PATH",
    "USER",
    "LANG",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "GNUPGHOME",
    "XDG_",
    "PASSWORD_STORE_",
    "OP_",
    "BW_",
    "BAO_",
    "VAULT_",
    "AWS_",
];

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
        match self {
            Self::Add { name, from_command: false, yes, .. } => add(context, &name, yes),
            Self::Add { name, env, timeout_seconds, command, yes, .. } => {
                let command = SecretCommand {
                    environment: recorded_environment(&env)?,
                    program: plan::find_program(&command[0], None)?,
                    args: command[1..].to_vec(),
                    seconds: timeout_seconds,
                };
                let admin = context.admin_with_store()?;
                confirm_replacing(context, &admin, &name, yes)?;
                admin.add_command(&name, command)?;
                eprintln!("`{name}` now comes from the command, which worked.");
                Ok(())
            }
            Self::Adopt => adopt(context),
            Self::List => list(context),
            Self::Remove { name, yes } => remove(context, &name, yes),
        }
    }
}

/// `extra` names further variables.
fn recorded_environment(extra: &[String]) -> Result<Vec<(String, Zeroizing<String>)>> {
    if let Some(unset) = extra.iter().find(|variable| std::env::var_os(variable).is_none()) {
        let unset = visible(unset.split('=').next().unwrap_or_default());
        anyhow::bail!("--env takes the name of a variable that is set now. Export `{unset}`, and give only its name");
    }
    let mut recorded = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
        let is_usual = RECORDED.iter().any(|known| name == *known || (known.ends_with('_') && name.starts_with(known)));
        if is_usual || extra.contains(&name) {
            recorded.push((name, Zeroizing::new(value)));
        }
    }
    Ok(recorded)
}

fn list(context: &Context) -> Result<()> {
    let names = if context.has_store()? { context.admin()?.secret_names()? } else { Vec::new() };
    if names.is_empty() {
        println!("(no secrets)");
    }
    for name in names {
        println!("{name}");
    }
    Ok(())
}

fn remove(context: &Context, name: &str, yes: bool) -> Result<()> {
    check_stored_name(name).map_err(anyhow::Error::msg)?;
    if !context.has_store()? || !context.admin()?.has_secret(name)? {
        eprintln!("There is no secret `{name}`.");
        return Ok(());
    }
    context.terminal.confirm_losses(&losses_without(context, name)?, yes)?;
    // Or else a token refresh that is under way would put the secret back.
    let _no_refresh = context.home.lock_renewal(name)?;
    context.admin()?.remove_secret(name)?;
    eprintln!("Removed `{name}`.");
    Ok(())
}

/// What removing the secret would destroy or break.
fn losses_without(context: &Context, name: &str) -> Result<Vec<String>> {
    let admin = context.admin()?;
    let mut losses = Vec::new();
    if !admin.comes_from_command(name) {
        losses.push(only_copy(name));
    }
    if admin.settings_in_force().secrets().any(|used| used == name) {
        losses.push("The approval or network settings use it, and will stop working.".to_owned());
    }
    let Ok(catalog) = Catalog::read(&context.home) else {
        losses.push("config.toml cannot be read, so presets and servers may depend on it.".to_owned());
        return Ok(losses);
    };
    for loaded in &catalog.presets {
        if loaded.with_bastions().any(|hop| hop.preset.secrets().contains(&name)) {
            losses.push(format!("Preset `{}` uses it, and will stop working.", loaded.name()));
        }
    }
    for server in catalog.servers.iter().filter(|server| server.all_secrets().any(|used| used == name)) {
        losses.push(format!("Server `{}` uses it, and will stop working in every client that runs it.", server.name));
    }
    Ok(losses)
}

/// A script that rotates a key of its own is not asked. It is refused only a key that `import` has moved here.
fn confirm_replacing(context: &Context, admin: &Admin<'_>, name: &str, yes: bool) -> Result<()> {
    let destroys_a_value = admin.has_secret(name)? && !admin.comes_from_command(name);
    if destroys_a_value && (context.terminal.is_present() || admin.is_imported(name)?) {
        return context.terminal.confirm_losses(&[only_copy(name)], yes);
    }
    Ok(())
}

fn only_copy(name: &str) -> String {
    format!("The stored value of `{name}` will be destroyed. mcp-warden has no other copy of it.")
}

fn add(context: &Context, name: &str, yes: bool) -> Result<()> {
    check_stored_name(name).map_err(anyhow::Error::msg)?;
    let admin = context.admin_with_store()?;
    let value = read_secret(&context.terminal, &format!("Value of {name}: "))?;
    // The name goes into the log.
    let is_the_key = looks_like_a_key(name) && (value.expose_secret().contains(name) || known_key(name).is_some());
    anyhow::ensure!(
        !is_the_key || admin.has_secret(name)?,
        "nothing was stored, as the name looks like a key. Give a name such as `gh_pat`, and the key as the value"
    );
    if admin.secret_is(name, &value)? == Some(false) {
        confirm_replacing(context, &admin, name, yes)?;
    }
    let _no_refresh = context.home.lock_renewal(name)?;
    admin.add_secret(name, &value)?;
    eprintln!("Stored `{name}`.");
    if is_guessable(value.expose_secret()) && check_secret_name(name).is_ok() {
        warn(format!("this value {}", doctor::GUESSABLE));
    }
    Ok(())
}

fn adopt(context: &Context) -> Result<()> {
    let outcomes = context.admin_with_store()?.adopt()?;
    for (name, outcome) in &outcomes {
        let said = match outcome {
            Ok(Adopted::Copied) => "copied".to_owned(),
            Ok(Adopted::AlreadyHere) => "already in the store".to_owned(),
            Ok(Adopted::Differs) => "the store has another value, which is kept".to_owned(),
            Err(error) => format!("NOT copied: {error:#}"),
        };
        println!("{}: {said}", visible(name));
    }
    anyhow::ensure!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()), "some secrets were not copied");
    if outcomes.is_empty() {
        eprintln!("The original mcp-warden has no secrets here. On Linux it loses them at a reboot.");
    } else {
        eprintln!("The original's entries are untouched. Next: `mcp-warden preset confirm`.");
    }
    Ok(())
}
