//! `service`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use nix::unistd::User;
use state::home::Home;

use crate::output::warn;

pub const USUAL_SOCKET: &str = "/run/mcp-warden/vault.sock";
const CONFIG_DIR: &str = "/var/lib/mcp-warden/.config/mcp-warden";

#[derive(clap::Args)]
pub struct Access {
    /// The socket that clients connect to
    #[arg(long, value_name = "PATH", default_value = USUAL_SOCKET)]
    socket: PathBuf,
    /// A user who may make calls, by name or uid. Repeat it for several
    #[arg(long, value_name = "NAME", required = true)]
    allow_user: Vec<String>,
}

#[derive(clap::Subcommand)]
pub enum Service {
    /// Serve this user's vault to other users, who cannot read its store
    #[command(after_help = "Example:\n  mcp-warden service run --socket /run/mcp-warden/vault.sock --allow-user alice")]
    Run(Access),
    /// Print or write a hardened systemd unit that runs the service
    #[command(
        after_help = "Example:\n  mcp-warden service install --allow-user alice --output /etc/systemd/system/mcp-warden.service"
    )]
    Install {
        #[command(flatten)]
        access: Access,
        /// The user that the service runs as
        #[arg(long, value_name = "NAME", default_value = "mcp-warden")]
        user: String,
        /// Write the unit here instead of printing it
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl Service {
    pub fn run(self, home: impl FnOnce() -> Result<Home>) -> Result<()> {
        match self {
            Self::Run(Access { socket, allow_user }) => {
                let users: Vec<u32> = allow_user.iter().map(|name| uid_of(name)).collect::<Result<_>>()?;
                crate::logging::start("service", std::env::var("RUST_LOG").ok().as_deref());
                eprintln!("Starting the service on {}.", socket.display());
                vault::serve_users(&home()?, &socket, &users)
            }
            Self::Install { access, user, output } => {
                let unit = unit(&access, &user)?;
                let Some(path) = output else {
                    print!("{unit}");
                    return Ok(());
                };
                std::fs::write(&path, unit).with_context(|| format!("cannot write {}", path.display()))?;
                eprintln!(
                    "Wrote {}. Next: systemctl daemon-reload && systemctl enable --now mcp-warden",
                    path.display()
                );
                Ok(())
            }
        }
    }
}

fn uid_of(name_or_uid: &str) -> Result<u32> {
    match User::from_name(name_or_uid)? {
        Some(user) => Ok(user.uid.as_raw()),
        None => name_or_uid.parse().ok().with_context(|| format!("there is no user `{name_or_uid}`")),
    }
}

/// Whether systemd reads the word as it is, with no quoting or expansion.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./@+".contains(&byte))
}

fn unit(access: &Access, user: &str) -> Result<String> {
    ensure!(
        !access.allow_user.iter().any(|allowed| allowed == user),
        "an agent that runs as the service's own user could read its store. Give --user a user of its own"
    );
    let binary = std::env::current_exe()?;
    let socket = std::path::absolute(&access.socket)?;
    let binary_text = binary.to_string_lossy();
    let socket_text = socket.to_string_lossy();
    let mut words = vec![&binary_text, "--config-dir", CONFIG_DIR, "service", "run", "--socket", &socket_text];
    for name in &access.allow_user {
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
    if !binary.starts_with("/usr") && !binary.starts_with("/opt") {
        warn(
            "copy the binary to /usr/local/bin and run this from there: the unit hides home directories, and no agent may be able to replace it",
        );
    }
    Ok(include_str!("mcp-warden.service").replace("{user}", user).replace("{command}", &words.join(" ")))
}
