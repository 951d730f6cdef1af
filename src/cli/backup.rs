//! `backup` and `restore`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::context::Context;
use crate::terminal::read_secret;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden backup warden.age")]
pub struct Backup {
    /// The file, which must not exist yet
    file: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden restore warden.age")]
pub struct Restore {
    /// A file that `backup` wrote. Its passphrase is asked for without echo, or read from a pipe
    file: PathBuf,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = std::path::absolute(&self.file)?;
        let backup = setup::backup::write(&context.home, &context.terminal, &path)?;
        let count = backup.secret_names().count();
        eprintln!("Wrote {}, with the config and {count} of the store's secrets.", path.display());
        for name in backup.commands.keys() {
            eprintln!("`{name}` comes from a command. The backup has the command, and not what it prints.");
        }
        Ok(())
    }
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<()> {
        let encrypted = std::fs::read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let passphrase = read_secret(&context.terminal, "The backup's passphrase: ")?;
        let backup = admin::Backup::decrypt(&encrypted, passphrase).context("nothing was restored")?;
        setup::backup::restore(&context.home, &context.terminal, &backup)
    }
}
