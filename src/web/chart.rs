//! Calls over time, by decision.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use state::audit::Decision;

use super::html::{Html, html};
use crate::audit::reader::{HourCount, Reader};

const HOURS: i64 = 48;

/// Counts by hour and decision. Each record is read once, however often the chart is drawn.
#[derive(Default)]
pub struct Tally {
    /// By hour, and then by decision.
    counts: BTreeMap<String, BTreeMap<String, i64>>,
    last_record: i64,
}

impl Tally {
    pub fn chart(&mut self, log: &Reader) -> Result<Html> {
        self.catch_up(log)?;
        let hours = recent_hours();
        let busiest = hours.iter().map(|hour| self.total_in(hour)).max().unwrap_or(0);
        let mut bars = Html::default();
        for (index, hour) in hours.iter().enumerate() {
            bars.push(self.bar(index, hour, busiest));
        }
        Ok(html!(
            r#"<p>{}</p><svg viewBox="0 0 480 100" preserveAspectRatio="none" role="img" aria-label="Calls for each hour">{}</svg>
            <div class="axis"><span>48 hours ago</span><span>busiest hour: {} calls</span><span>now</span></div>"#,
            self.legend(&hours),
            bars,
            busiest,
        ))
    }

    fn catch_up(&mut self, log: &Reader) -> Result<()> {
        let newest = log.newest()?;
        // The log was replaced.
        if newest < self.last_record {
            *self = Self::default();
        }
        for HourCount { hour, decision, calls } in log.count_by_hour(self.last_record, newest)? {
            let of_hour = self.counts.entry(hour).or_default();
            *of_hour.entry(decision).or_default() += calls;
        }
        self.last_record = newest;
        Ok(())
    }

    fn count(&self, hour: &str, decision: &str) -> i64 {
        self.counts.get(hour).and_then(|of_hour| of_hour.get(decision)).copied().unwrap_or(0)
    }

    fn total_in(&self, hour: &str) -> i64 {
        Decision::WORDS.iter().map(|decision| self.count(hour, decision)).sum()
    }

    /// One rectangle for each decision, stacked from the bottom. The busiest hour is 100 high.
    fn bar(&self, index: usize, hour: &str, busiest: i64) -> Html {
        let mut bar = Html::default();
        let mut top = 100.0;
        for decision in Decision::WORDS {
            let calls = self.count(hour, decision);
            if calls == 0 {
                continue;
            }
            let height = 100.0 * calls as f64 / busiest as f64;
            top -= height;
            let title = format!("{}:00 UTC: {calls} {decision}", hour.replace('T', " "));
            bar.push(html!(
                r#"<rect class="{}" x="{}" y="{}" width="8" height="{}"><title>{}</title></rect>"#,
                decision,
                10 * index + 1,
                top,
                height,
                title
            ));
        }
        bar
    }

    fn legend(&self, hours: &[String]) -> Html {
        let mut legend = Html::default();
        for decision in Decision::WORDS {
            let total: i64 = hours.iter().map(|hour| self.count(hour, decision)).sum();
            if total > 0 {
                legend.push(html!(
                    r#"<a class="tag {}" href="/audit?decision={}">{} {}</a> "#,
                    decision,
                    decision,
                    decision,
                    total
                ));
            }
        }
        legend
    }
}

/// Oldest first, spelled as [`HourCount::hour`] is.
fn recent_hours() -> Vec<String> {
    let now = Timestamp::now();
    let mut hours = Vec::new();
    for ago in (0..HOURS).rev() {
        let time = now - SignedDuration::from_hours(ago);
        hours.push(time.strftime("%Y-%m-%dT%H").to_string());
    }
    hours
}
