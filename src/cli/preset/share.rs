//! `preset export` and `preset import`.

use std::path::PathBuf;

use anyhow::Result;
use presets::share;

use crate::context::Context;

/// Print presets as TOML for someone else to import. Secrets appear by name only
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset export github > github.toml")]
pub struct Export {
    /// The presets. The SSH presets that they go through come too [default: all]
    names: Vec<String>,
}

/// Add the presets of a file, unconfirmed, and ask for the secrets that they lack
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden preset import github.toml")]
pub struct Import {
    /// A file that `preset export` wrote, or any with [[preset]] tables
    file: PathBuf,
    /// Replace presets of the same name
    #[arg(long)]
    force: bool,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<()> {
        print!("{}", share::export(&context.editor(), &self.names)?);
        Ok(())
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        share::import(&context.editor(), &self.file, self.force)
    }
}
