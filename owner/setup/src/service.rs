//! Setting up the service: its users, and its systemd unit.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::User;

pub const USUAL_SOCKET: &str = "/run/mcp-warden/vault.sock";
const CONFIG_DIR: &str = "/var/lib/mcp-warden/.config/mcp-warden";
const BINARY_IS_MISPLACED: &str = "copy the binary to /usr/local/bin and run this from there: the unit hides home \
    directories, and no agent may be able to replace it";

pub struct Unit {
    pub text: String,
    pub warning: Option<&'static str>,
}

pub fn uid_of(name_or_uid: &str) -> Result<u32> {
    match User::from_name(name_or_uid)? {
        Some(user) => Ok(user.uid.as_raw()),
        None => name_or_uid.parse().ok().with_context(|| format!("there is no user `{name_or_uid}`")),
    }
}

/// A hardened unit that runs this binary as `user`, and serves `allowed_users` on `socket`.
pub fn unit(user: &str, socket: &Path, allowed_users: &[String]) -> Result<Unit> {
    ensure!(
        !allowed_users.iter().any(|allowed| allowed == user),
        "an agent that runs as the service's own user could read its store. Give --user a user of its own"
    );
    let binary = std::env::current_exe()?;
    let socket = std::path::absolute(socket)?;
    let binary_text = binary.to_string_lossy();
    let socket_text = socket.to_string_lossy();
    let mut words = vec![&binary_text, "--config-dir", CONFIG_DIR, "service", "run", "--socket", &socket_text];
    for name in allowed_users {
        words.extend(["--allow-user", name]);
    }
    ensure!(
        is_plain(user) && words.iter().all(|word| is_plain(word)),
        "names and paths in a unit may hold only letters, digits and -_./@+"
    );
    ensure!(
        socket.starts_with("/run/mcp-warden"),
        "the unit can write only to /run/mcp-warden, so put the socket there"
    );
    Ok(Unit {
        text: include_str!("mcp-warden.service").replace("{user}", user).replace("{command}", &words.join(" ")),
        warning: (!binary.starts_with("/usr") && !binary.starts_with("/opt")).then_some(BINARY_IS_MISPLACED),
    })
}

/// Whether systemd reads the word as it is, with no quoting or expansion.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./@+".contains(&byte))
}
