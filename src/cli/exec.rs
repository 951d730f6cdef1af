//! `exec`.

use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::Result;
use state::home::Home;

use crate::exec::{self, Environment, Options};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden exec -- git push origin agent/fix\n  \
    mcp-warden exec --preset openai-chat --only-presets -- pytest")]
pub struct Exec {
    /// Serve only this preset. Repeat it for several [default: every preset with `env` or `git`]
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// Refuse other hosts, and requests with no placeholder
    #[arg(long)]
    only_presets: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl Exec {
    /// `environment` is this process's, before anything was taken out of it.
    pub fn run(self, home: &Home, environment: Environment) -> Result<Infallible> {
        let options = Options { presets: self.preset, only_presets: self.only_presets, words: self.words };
        exec::run(home, &options, environment)
    }
}
