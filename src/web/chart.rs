//! Calls over time, by decision.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use vault::audit::Decision;

use super::html::{Html, html};
use crate::audit::reader::{HourCount, Reader};

const HOURS: i64 = 48;

/// Counts by hour and decision. Each record is read once, however often the chart is drawn.
#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<(String, String), i64>,
    last_record: i64,
}

impl Tally {
    pub fn chart(&mut self, log: &Reader) -> Result<Html> {
        let newest = log.newest()?;
        if newest < self.last_record {
            *self = Self::default();
        }
        for HourCount { hour, decision, calls } in log.count_by_hour(self.last_record, newest)? {
            *self.counts.entry((hour, decision)).or_default() += calls;
        }
        self.last_record = newest;

        let hours: Vec<String> = (1 - HOURS..=0)
            .map(|ago| (Timestamp::now() + SignedDuration::from_hours(ago)).strftime("%Y-%m-%dT%H").to_string())
            .collect();
        let count =
            |hour: &String, decision: &str| self.counts.get(&(hour.clone(), decision.to_owned())).copied().unwrap_or(0);
        let tallest =
            hours.iter().map(|hour| Decision::WORDS.iter().map(|word| count(hour, word)).sum()).max().unwrap_or(0i64);
        let bar = |(index, hour): (usize, &String)| -> Html {
            let mut top = 100.0;
            let part = |word: &&str| {
                let height = 100.0 * count(hour, word) as f64 / tallest as f64;
                top -= height;
                let title = format!("{}:00 UTC: {} {word}", hour.replace('T', " "), count(hour, word));
                html!(
                    r#"<rect class="{}" x="{}" y="{}" width="8" height="{}"><title>{}</title></rect>"#,
                    word,
                    10 * index + 1,
                    top,
                    height,
                    title
                )
            };
            Decision::WORDS.iter().filter(|word| count(hour, word) > 0).map(part).collect()
        };
        let totals = Decision::WORDS.iter().map(|word| (word, hours.iter().map(|hour| count(hour, word)).sum::<i64>()));
        let legend = totals.filter(|(_, total)| *total > 0).map(|(word, total)| {
            html!(r#"<a class="tag {}" href="/audit?decision={}">{} {}</a> "#, word, word, word, total)
        });
        Ok(html!(
            r#"<p>{}</p><svg viewBox="0 0 480 100" preserveAspectRatio="none" role="img" aria-label="Calls for each hour">{}</svg>
            <div class="axis"><span>48 hours ago</span><span>busiest hour: {} calls</span><span>now</span></div>"#,
            legend.collect::<Html>(),
            hours.iter().enumerate().map(bar).collect::<Html>(),
            tallest,
        ))
    }
}
