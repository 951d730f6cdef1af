//! `audit prune`.

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::values;
use crate::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden audit prune --before 90d --archive old-calls.jsonl")]
pub struct Prune {
    /// Calls older than this, such as 90d, or from before this time, such as 2030-01-01
    #[arg(long, value_name = "AGE", value_parser = values::past_time)]
    before: jiff::Timestamp,
    /// First write them to this new file, as JSON lines
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
}

impl Prune {
    pub fn run(self, context: &Context) -> Result<()> {
        let pruning = audit::prune::prune(&context.home, &context.terminal, self.before, self.archive.as_deref())?;
        if pruning.calls == 0 {
            eprintln!("There is nothing to prune.");
        } else {
            eprintln!("Calls pruned: {}.", pruning.calls);
        }
        if pruning.kept > 0 {
            eprintln!("Older calls that stay, as they still run or count towards a rate limit: {}.", pruning.kept);
        }
        Ok(())
    }
}
