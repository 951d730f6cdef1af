//! Adding and removing secrets, with a question first wherever a value would be lost.

use admin::status::has_store;
use admin::{Admin, Catalog, Home, Terminal};
use anyhow::{Result, bail, ensure};
use detect::{is_guessable, known_key, looks_like_a_key};
use policy::{check_secret_name, check_stored_name};
use protocol::desk::SecretCommand;
use protocol::text::visible;
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use crate::first_run::open_or_create_store;

pub const GUESSABLE: &str = "is short or common enough to be guessed. It is redacted wherever it turns up in a result, \
    so the mark shows an agent what it is. Replace it with a long, random one";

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

/// `yes` is the command's `--yes`. The value is read only once the store is open.
pub fn add(
    home: &Home,
    terminal: &dyn Terminal,
    name: &str,
    yes: bool,
    read_value: impl FnOnce() -> Result<SecretString>,
) -> Result<()> {
    check_stored_name(name).map_err(anyhow::Error::msg)?;
    let admin = open_or_create_store(home, terminal)?;
    let value = read_value()?;
    // A key that was given as the name would go into the audit log.
    let is_the_key = looks_like_a_key(name) && (value.expose_secret().contains(name) || known_key(name).is_some());
    ensure!(
        !is_the_key || admin.has_secret(name)?,
        "nothing was stored, as the name looks like a key. Give a name such as `gh_pat`, and the key as the value"
    );
    if admin.secret_is(name, &value)? == Some(false) {
        confirm_replacing(terminal, &admin, name, yes)?;
    }
    let _no_refresh = home.lock_renewal(name)?;
    admin.add_secret(name, &value)?;
    terminal.tell(&format!("Stored `{name}`."));
    if is_guessable(value.expose_secret()) && check_secret_name(name).is_ok() {
        terminal.warn(&format!("this value {GUESSABLE}"));
    }
    Ok(())
}

/// The command `words`, with its program's whole path and the variables that it will always run with.
/// `extra_variables` names variables to record besides the usual ones.
pub fn record_command(words: &[String], extra_variables: &[String], seconds: u64) -> Result<SecretCommand> {
    let environment = recorded_environment(extra_variables)?;
    Ok(SecretCommand {
        environment,
        program: sandbox::find_program(&words[0], None)?,
        args: words[1..].to_vec(),
        seconds,
    })
}

pub fn add_command(home: &Home, terminal: &dyn Terminal, name: &str, yes: bool, command: SecretCommand) -> Result<()> {
    let admin = open_or_create_store(home, terminal)?;
    confirm_replacing(terminal, &admin, name, yes)?;
    admin.add_command(name, command)?;
    terminal.tell(&format!("`{name}` now comes from the command, which worked."));
    Ok(())
}

pub fn remove(home: &Home, terminal: &dyn Terminal, name: &str, yes: bool) -> Result<()> {
    check_stored_name(name).map_err(anyhow::Error::msg)?;
    if !has_store(home)? || !Admin::open(home, terminal)?.has_secret(name)? {
        terminal.tell(&format!("There is no secret `{name}`."));
        return Ok(());
    }
    terminal.confirm_losses(&losses_without(home, &Admin::open(home, terminal)?, name), yes)?;
    // Without this lock, a token refresh that is under way would put the secret back.
    let _no_refresh = home.lock_renewal(name)?;
    Admin::open(home, terminal)?.remove_secret(name)?;
    terminal.tell(&format!("Removed `{name}`."));
    Ok(())
}

fn recorded_environment(extra: &[String]) -> Result<Vec<(String, Zeroizing<String>)>> {
    if let Some(unset) = extra.iter().find(|variable| std::env::var_os(variable).is_none()) {
        let unset = visible(unset.split('=').next().unwrap_or_default());
        bail!("--env takes the name of a variable that is set now. Export `{unset}`, and give only its name");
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

/// What removing the secret would destroy or break.
fn losses_without(home: &Home, admin: &Admin<'_>, name: &str) -> Vec<String> {
    let mut losses = Vec::new();
    if !admin.comes_from_command(name) {
        losses.push(only_copy(name));
    }
    if admin.settings_in_force().secrets().any(|used| used == name) {
        losses.push("The approval or network settings use it, and will stop working.".to_owned());
    }
    let Ok(catalog) = Catalog::read(home) else {
        losses.push("config.toml cannot be read, so presets and servers may depend on it.".to_owned());
        return losses;
    };
    for loaded in catalog.presets() {
        if loaded.with_bastions().any(|hop| hop.preset.secrets().contains(&name)) {
            losses.push(format!("Preset `{}` uses it, and will stop working.", loaded.name()));
        }
    }
    for server in catalog.servers.iter().filter(|server| server.all_secrets().any(|used| used == name)) {
        losses.push(format!("Server `{}` uses it, and will stop working in every client that runs it.", server.name));
    }
    losses
}

/// A script may replace a key without `--yes`, so that it can rotate keys, unless `import` moved that key here.
fn confirm_replacing(terminal: &dyn Terminal, admin: &Admin<'_>, name: &str, yes: bool) -> Result<()> {
    let destroys_a_value = admin.has_secret(name)? && !admin.comes_from_command(name);
    if destroys_a_value && (terminal.is_present() || admin.is_imported(name)?) {
        return terminal.confirm_losses(&[only_copy(name)], yes);
    }
    Ok(())
}

fn only_copy(name: &str) -> String {
    format!("The stored value of `{name}` will be destroyed. mcp-warden has no other copy of it.")
}
