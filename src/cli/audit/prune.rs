//! `audit prune`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use state::audit::Pruning;
use vault::Catalog;

use crate::audit::export::Export;
use crate::audit::filter::Filter;
use crate::audit::reader::Reader;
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
        let archive = self.archive.map(std::path::absolute).transpose()?;
        if let Some(file) = &archive {
            ensure!(file.symlink_metadata().is_err(), "{} is already there. Name a new file", file.display());
        }
        let log = Reader::open(&context.home)?;
        let admin = context.admin()?;
        let pruning = admin.plan_pruning(&Catalog::read(&context.home)?, self.before)?;
        if pruning.calls == 0 {
            eprintln!("There is nothing to prune.");
        } else {
            let write = |file: &Path| {
                let written = write_archive(context, &log, &pruning, file);
                written.with_context(|| format!("cannot write {}, so nothing was pruned", file.display()))
            };
            let name = archive.as_ref().map(|file| file.to_string_lossy());
            admin.prune(&pruning, self.before, name.as_deref(), || archive.as_deref().map_or(Ok(()), write))?;
            eprintln!("Calls pruned: {}.", pruning.calls);
        }
        if pruning.kept > 0 {
            eprintln!("Older calls that stay, as they still run or count towards a rate limit: {}.", pruning.kept);
        }
        Ok(())
    }
}

fn write_archive(context: &Context, log: &Reader, pruning: &Pruning, path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(path)?);
    let old = Filter { before: Some(pruning.up_to + 1), with_upkeep: true, ..Filter::default() };
    Export::after_record(&context.home, log, &old, 0).catch_up(&mut |event| {
        if pruning.drops(event.id) {
            writeln!(file, "{}", serde_json::to_string(&event)?)?;
        }
        Ok(())
    })?;
    file.into_inner()?.sync_all()?;
    Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
}
