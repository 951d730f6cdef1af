//! Calls over time, by how they went.

use admin::audit_log::Decision;
use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::elements::{count_link, counted};
use crate::html::{Html, html};
use crate::index::Index;
use crate::query::Query;

const HOURS: usize = 48;
const HOUR_SECONDS: i64 = 3600;

/// The number of calls with each result, in the order of [`Decision::WORDS`].
type Counts = [usize; Decision::WORDS.len()];

/// The start of the first of the chart's hours. The present hour is the last.
pub fn start() -> Timestamp {
    let hour = Timestamp::now().as_second() / HOUR_SECONDS - (HOURS as i64 - 1);
    Timestamp::from_second(hour * HOUR_SECONDS).unwrap_or_default()
}

pub fn chart(index: &Index, start: Timestamp) -> Result<Html> {
    let recent = Query::of("since", start);
    let mut hours = [Counts::default(); HOURS];
    let mut writes = 0;
    for entry in index.select(&recent)? {
        let Some(result) = entry.result() else { continue };
        // A row lies in the future after the clock was set back.
        let hour = ((i64::from(entry.second) - start.as_second()) / HOUR_SECONDS) as usize;
        hours[hour.min(HOURS - 1)][result as usize] += 1;
        writes += usize::from(entry.wrote);
    }
    let busiest = hours.iter().map(|counts| counts.iter().sum()).max().unwrap_or(0);
    let bars: Html = hours.iter().enumerate().map(|(hour, counts)| bar(start, hour, counts, busiest)).collect();
    Ok(html!(
        r#"<p id="counts" class="tags">{writes}{legend}</p>
        <svg viewBox="0 0 480 100" preserveAspectRatio="none" role="img" aria-label="Calls for each hour">{bars}</svg>
        <div class="axis quiet"><span>48 hours ago</span><span>peak: {busiest}</span><span>now</span></div>"#,
        writes = count_link("write", "writes", writes, &recent.with("only", "writes")),
        legend = legend(&hours, &recent),
        bars,
        busiest = counted(busiest, "call"),
    ))
}

/// One rectangle for each result, stacked from the bottom. The busiest hour is 100 high.
fn bar(start: Timestamp, hour: usize, counts: &Counts, busiest: usize) -> Html {
    let time = start + SignedDuration::from_hours(hour as i64);
    let mut bar = Html::default();
    let mut top = 100.0;
    for (result, calls) in Decision::WORDS.iter().zip(counts).filter(|(_, calls)| **calls > 0) {
        let height = 100.0 * *calls as f64 / busiest as f64;
        top -= height;
        bar.push(html!(
            r#"<rect class="{result}" x="{left}" y="{top}" width="8" height="{height}">
              <title>{time} UTC: {calls} {result}</title>
            </rect>"#,
            result,
            left = 10 * hour + 1,
            top,
            height,
            time = time.strftime("%F %R"),
            calls,
        ));
    }
    bar
}

fn legend(hours: &[Counts], recent: &Query) -> Html {
    let mut legend = Html::default();
    for (place, result) in Decision::WORDS.iter().enumerate() {
        let total = hours.iter().map(|counts| counts[place]).sum();
        if total > 0 {
            let link = count_link(result, result, total, &recent.with("result", result));
            legend.push(html!(r#"<span id="count-{result}">{link}</span>"#, result, link));
        }
    }
    legend
}
