//! Rows in the order in which they ended, for a reader that must miss none.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use admin::Home;
use anyhow::{Result, ensure};

use super::event::Event;
use super::filter::Filter;
use super::reader::Reader;

/// How many records are read in one transaction.
const PAGE_RECORDS: i64 = 2000;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Export<'a> {
    home: &'a Home,
    log: &'a Reader,
    filter: Filter,
    /// Every row that ended up to this record has been visited.
    position: i64,
}

impl<'a> Export<'a> {
    pub(crate) fn after_record(home: &'a Home, log: &'a Reader, filter: &Filter, position: i64) -> Self {
        Self { home, log, filter: filter.clone(), position }
    }

    /// Starts with the oldest of the rows that `filter` selects now.
    pub fn from_latest_rows(home: &'a Home, log: &'a Reader, filter: &Filter) -> Result<Self> {
        let mut position = log.newest()?;
        log.each(filter, |event| {
            position = position.min(event.id - 1);
            Ok(())
        })?;
        Ok(Self::after_record(home, log, filter, position))
    }

    /// Starts where the row `id` ended. `created_at` is that row's time, which tells this log from one that replaced it.
    pub fn after_row(
        home: &'a Home,
        log: &'a Reader,
        filter: &Filter,
        id: i64,
        created_at: Option<&str>,
    ) -> Result<Self> {
        let is_the_same_row = match (created_at, log.get(id)?) {
            (None, _) => id <= log.newest()?,
            (Some(time), Some(row)) => row.created_at == time,
            (Some(_), None) => log.was_pruned(id)?,
        };
        ensure!(
            is_the_same_row,
            "the log has no such row {id}, and may have been replaced. To read it whole, use --after 0"
        );
        Ok(Self::after_record(home, log, filter, log.end_of(id)?))
    }

    /// Whether some of the rows that are still to come have been pruned.
    pub fn has_gap(&self) -> Result<bool> {
        self.log.has_gap_after(self.position)
    }

    pub fn catch_up(&mut self, visit: &mut impl FnMut(Event) -> Result<()>) -> Result<()> {
        let newest = self.log.newest()?;
        while self.position < newest {
            let up_to = newest.min(self.position + PAGE_RECORDS);
            self.log.ended_between(self.position, up_to, &self.filter)?.into_iter().try_for_each(&mut *visit)?;
            self.position = up_to;
        }
        Ok(())
    }

    /// Visits rows as they end, and returns only on failure.
    pub fn follow(&mut self, visit: &mut impl FnMut(Event) -> Result<()>) -> Result<()> {
        let path = admin::audit_log::path(self.home);
        let file = || path.metadata().map(|metadata| metadata.ino()).ok();
        let followed = file();
        loop {
            self.catch_up(visit)?;
            std::thread::sleep(POLL_INTERVAL);
            ensure!(
                file() == followed,
                "the audit log was moved or replaced. To read the new one whole, use --after 0"
            );
            // The calls of a server that was killed end only when someone notices.
            let _ = admin::settle_log(self.home);
        }
    }
}
