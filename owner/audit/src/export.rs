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
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Export<'a> {
    home: &'a Home,
    log: &'a Reader,
    filter: Filter,
    /// Every row that ended up to this record has been given.
    position: i64,
}

impl<'a> Export<'a> {
    pub fn after_record(home: &'a Home, log: &'a Reader, filter: &Filter, position: i64) -> Self {
        Self { home, log, filter: filter.clone(), position }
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

    /// Returns only on failure.
    pub fn follow(&mut self, visit: &mut impl FnMut(Event) -> Result<()>) -> Result<()> {
        let path = admin::audit_log::path(self.home);
        let file = || path.metadata().map(|metadata| metadata.ino()).ok();
        let followed = file();
        loop {
            self.catch_up(visit)?;
            std::thread::sleep(LOOK_EVERY);
            ensure!(
                file() == followed,
                "the audit log was moved or replaced. To read the new one whole, use --after 0"
            );
            // The calls of a server that was killed end only when someone notices.
            let _ = admin::settle_log(self.home);
        }
    }
}
