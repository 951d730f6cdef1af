//! Pruning old calls, and writing them to an archive first.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use admin::audit_log::Pruning;
use admin::{Admin, Catalog, Home, Terminal};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::export::Export;
use crate::filter::Filter;
use crate::reader::Reader;

/// Asks the owner, unless there is nothing to prune. No call is deleted before `archive_file` has them all.
pub fn prune(home: &Home, terminal: &dyn Terminal, before: Timestamp, archive_file: Option<&Path>) -> Result<Pruning> {
    let archive_file = archive_file.map(std::path::absolute).transpose()?;
    let _one_at_a_time = home.lock("prune")?;
    let log = Reader::open(home)?;
    let admin = Admin::open(home, terminal)?;
    let pruning = admin.plan_pruning(&Catalog::read(home)?, before)?;
    let archive = Archive { home, log: &log, pruning: &pruning };
    if let Some(file) = &archive_file {
        archive.check_may_write(file)?;
    }
    if pruning.calls > 0 {
        let file_name = archive_file.as_ref().map(|file| file.to_string_lossy());
        admin.prune(&pruning, before, file_name.as_deref(), || match &archive_file {
            Some(file) => archive.write(file).context("nothing was pruned"),
            None => Ok(()),
        })?;
    }
    Ok(pruning)
}

/// The calls that a prune takes out, as JSON lines.
struct Archive<'a> {
    home: &'a Home,
    log: &'a Reader,
    pruning: &'a Pruning,
}

impl Archive<'_> {
    /// The file appears whole or not at all.
    fn write(&self, path: &Path) -> Result<()> {
        self.check_may_write(path)?;
        admin::files::replace_exclusively(path, |file| {
            let mut file = BufWriter::new(file);
            self.each_line(|line| Ok(file.write_all(line)?))?;
            Ok(file.flush()?)
        })
    }

    /// A file is replaced only if the new archive has all of its lines, which is so for the archive of a prune that failed.
    fn check_may_write(&self, path: &Path) -> Result<()> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let is_left_over = metadata.is_file() && self.has_all_lines_of(path)?;
        ensure!(is_left_over, "{} is already there. Name a new file", path.display());
        Ok(())
    }

    fn has_all_lines_of(&self, path: &Path) -> Result<bool> {
        let mut file = BufReader::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?);
        let mut next_line = Vec::new();
        file.read_until(b'\n', &mut next_line)?;
        self.each_line(|line| {
            // The file's last line may be cut.
            if line.starts_with(&next_line) {
                next_line.clear();
                file.read_until(b'\n', &mut next_line)?;
            }
            Ok(())
        })?;
        Ok(next_line.is_empty())
    }

    /// Each line comes with its line end.
    fn each_line(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let old = Filter { before: Some(self.pruning.up_to + 1), with_maintenance: true, ..Filter::default() };
        Export::after_record(self.home, self.log, &old, 0).catch_up(&mut |event| {
            if self.pruning.drops(event.id) {
                visit(format!("{}\n", serde_json::to_string(&event)?).as_bytes())?;
            }
            Ok(())
        })
    }
}
