//! One page of the rows that an address asks for.

use std::time::{Duration, Instant};

use anyhow::Result;
use audit::event::Event;
use audit::filter::Filter;

use super::query::Query;
use super::visit::Visit;

/// A search has to read each row. After this long the page shows the rows found so far, and where the search stopped.
const SEARCH_TIME: Duration = Duration::from_millis(80);
/// A refresh must get as far as its page did, or rows would vanish. Nobody waits for a refresh.
const REFRESH_SEARCH_TIME: Duration = Duration::from_secs(1);
const STEP_ROWS: usize = 1000;

pub struct Listing {
    /// Newest first.
    pub events: Vec<Event>,
    /// How many rows the whole list has, before any search.
    pub total: usize,
    pub rest: Rest,
}

pub enum Rest {
    Nothing,
    /// There are more rows before the row with this id.
    Before(i64),
    /// The search went back to `last_read`, and left out `rows` older rows.
    Unsearched {
        last_read: i64,
        rows: usize,
    },
}

pub fn list(visit: &Visit<'_>, query: &Query, most: usize) -> Result<Listing> {
    let log = visit.log()?;
    let all: Vec<i64> = visit.index().select(query)?.map(|entry| entry.id).collect();
    let before = query.number("before").unwrap_or(i64::MAX);
    let from = query.number("from").unwrap_or(0);
    let older = &all[all.partition_point(|id| *id >= before)..];
    let wanted = &older[..older.partition_point(|id| *id >= from)];

    let deadline = Instant::now() + if visit.query.is_refresh() { REFRESH_SEARCH_TIME } else { SEARCH_TIME };
    let mut events = Vec::new();
    let mut read = 0;
    for ids in wanted.chunks(STEP_ROWS) {
        events.extend(log.list(&Filter {
            among: Some(ids.to_vec()),
            search: query.text("q").map(str::to_owned),
            // The extra row tells whether there is an older page.
            limit: Some((most + 1 - events.len()) as u32),
            ..Filter::default()
        })?);
        read += ids.len();
        if events.len() > most || Instant::now() > deadline {
            break;
        }
    }

    let rest = if events.len() > most {
        events.truncate(most);
        Rest::Before(events[most - 1].id)
    } else if read < older.len() {
        Rest::Unsearched { last_read: older[..read].last().copied().unwrap_or(from), rows: older.len() - read }
    } else {
        Rest::Nothing
    };
    Ok(Listing { events, total: all.len(), rest })
}
