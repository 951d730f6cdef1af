//! What each run did, in counts.

use std::collections::VecDeque;

use anyhow::Result;
use jiff::Timestamp;
use policy::url_encoded;

use super::elements::{NAME_CHARACTERS, count_link, counted, link, run_address, shortened};
use crate::html::{Html, html};
use crate::index::{Entry, Index};
use crate::query::Query;
use crate::visit::Visit;

/// How many calls are looked at for the name of the client.
const FIRST_CALLS: usize = 8;

pub struct Run {
    pub name: String,
    /// The ids of the run's first few calls, the latest first.
    first_ids: VecDeque<i64>,
    pub last_id: i64,
    pub started: Timestamp,
    pub last_call: Timestamp,
    pub calls: usize,
    writes: usize,
    failures: usize,
    refusals: usize,
}

impl Run {
    fn ending_with(index: &Index, last: &Entry) -> Self {
        Self {
            name: index.name(last.run).to_owned(),
            first_ids: VecDeque::new(),
            last_id: last.id,
            started: last.time(),
            last_call: last.time(),
            calls: 0,
            writes: 0,
            failures: 0,
            refusals: 0,
        }
    }

    fn add_earlier(&mut self, entry: &Entry) {
        if self.first_ids.len() == FIRST_CALLS {
            self.first_ids.pop_front();
        }
        self.first_ids.push_back(entry.id);
        self.started = entry.time();
        self.calls += 1;
        self.writes += usize::from(entry.wrote);
        self.failures += usize::from(entry.failed);
        self.refusals += usize::from(entry.was_refused());
    }

    /// The first client that gave its name. The row of a guarded server's start names no client.
    pub fn client(&self, visit: &Visit<'_>) -> Result<String> {
        let mut client = None;
        for id in self.first_ids.iter().rev() {
            client = visit.log()?.get(*id)?.and_then(|event| event.client);
            if client.is_some() {
                break;
            }
        }
        Ok(shortened(client.as_deref().unwrap_or("an unnamed client"), NAME_CHARACTERS))
    }

    pub fn counts(&self) -> Html {
        let rows = Query::of("run", &self.name);
        let counts = [
            ("write", "writes", self.writes, rows.with("only", "writes")),
            ("failed", "failed", self.failures, rows.with("only", "failed")),
            ("refused", "refused", self.refusals, rows.with("result", "refused")),
        ];
        let mut links = Html::default();
        for (class, label, count, rows) in counts.iter().filter(|(_, _, count, _)| *count > 0) {
            links.push(count_link(class, label, *count, rows));
        }
        links
    }
}

/// The `most` latest runs whose last call came before the row `before`.
pub fn latest(index: &Index, rows: &Query, before: i64, most: usize) -> Result<Vec<Run>> {
    let mut is_seen = vec![false; index.name_count()];
    let mut places = vec![None; index.name_count()];
    let mut runs = Vec::new();
    for entry in index.select(&rows.with("only", "calls"))? {
        let run = entry.run as usize;
        if !is_seen[run] && entry.id < before && runs.len() < most {
            places[run] = Some(runs.len());
            runs.push(Run::ending_with(index, entry));
        }
        is_seen[run] = true;
        if let Some(place) = places[run] {
            runs[place].add_earlier(entry);
        }
    }
    Ok(runs)
}

pub fn list(visit: &Visit<'_>, runs: &[Run]) -> Result<Html> {
    if runs.is_empty() {
        return Ok(Html::default());
    }
    let rows: Html = runs.iter().map(|run| row(visit, run)).collect::<Result<_>>()?;
    Ok(html!(r#"<ol id="run-list" class="rows">{rows}</ol>"#, rows))
}

fn row(visit: &Visit<'_>, run: &Run) -> Result<Html> {
    Ok(html!(
        r#"<li id="run-{key}" class="row run">
          <time class="quiet">{last_call}</time>
          <div class="what">{client}<div class="quiet">{calls} since {started}</div></div>
          <div class="tags">{counts}</div>
        </li>"#,
        key = url_encoded(&run.name),
        last_call = run.last_call.strftime("%F %T"),
        client = link(&run_address(&run.name), &run.client(visit)?),
        calls = counted(run.calls, "call"),
        started = run.started.strftime("%F %R"),
        counts = run.counts(),
    ))
}
