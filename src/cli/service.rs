//! `service`.

use std::path::PathBuf;

use admin::Home;
use anyhow::{Context as _, Result};
use setup::service::{USUAL_SOCKET, Unit, uid_of, unit};

use crate::output::warn_of_each;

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
                match supervisor::serve_users(&home()?, &socket, &users)? {}
            }
            Self::Install { access, user, output } => {
                let Unit { text, warning } = unit(&user, &access.socket, &access.allow_user)?;
                warn_of_each(warning);
                let Some(path) = output else {
                    print!("{text}");
                    return Ok(());
                };
                std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
                eprintln!(
                    "Wrote {}. Next: systemctl daemon-reload && systemctl enable --now mcp-warden",
                    path.display()
                );
                Ok(())
            }
        }
    }
}
