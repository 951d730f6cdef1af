//! `audit prune`.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use audit::export::Export;
use audit::filter::Filter;
use audit::reader::Reader;
use state::audit::Pruning;
use state::home::Home;
use vault::Catalog;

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
        let _one_at_a_time = context.home.lock("prune")?;
        let log = Reader::open(&context.home)?;
        let admin = context.admin()?;
        let pruning = admin.plan_pruning(&Catalog::read(&context.home)?, self.before)?;
        let archived = Archived { home: &context.home, log: &log, pruning: &pruning };
        if let Some(file) = &archive {
            archived.check_may_write(file)?;
        }
        if pruning.calls == 0 {
            eprintln!("There is nothing to prune.");
        } else {
            let write = |file: &Path| archived.write(file).context("nothing was pruned");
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

/// The calls that a prune takes out, as an archive has them.
struct Archived<'a> {
    home: &'a Home,
    log: &'a Reader,
    pruning: &'a Pruning,
}

impl Archived<'_> {
    /// The file appears whole or not at all.
    fn write(&self, path: &Path) -> Result<()> {
        self.check_may_write(path)?;
        state::files::replace_exclusively(path, |file| {
            let mut file = BufWriter::new(file);
            self.each_line(|line| Ok(file.write_all(line)?))?;
            Ok(file.flush()?)
        })
    }

    /// A file is replaced only if the new archive has all of its lines, as with one that a failed prune has left.
    fn check_may_write(&self, path: &Path) -> Result<()> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let is_left_over = metadata.is_file() && self.has_all_lines_of(path)?;
        ensure!(is_left_over, "{} is already there. Name a new file", path.display());
        Ok(())
    }

    fn has_all_lines_of(&self, path: &Path) -> Result<bool> {
        let mut file = BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?);
        let mut awaited = Vec::new();
        file.read_until(b'\n', &mut awaited)?;
        self.each_line(|line| {
            // The file's last line may be cut.
            if line.starts_with(&awaited) {
                awaited.clear();
                file.read_until(b'\n', &mut awaited)?;
            }
            Ok(())
        })?;
        Ok(awaited.is_empty())
    }

    /// Each with its line end.
    fn each_line(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let old = Filter { before: Some(self.pruning.up_to + 1), with_upkeep: true, ..Filter::default() };
        Export::after_record(self.home, self.log, &old, 0).catch_up(&mut |event| {
            if self.pruning.drops(event.id) {
                visit(format!("{}\n", serde_json::to_string(&event)?).as_bytes())?;
            }
            Ok(())
        })
    }
}
