//! The runs, with the most recently active at the top.

use anyhow::Result;

use crate::html::{Html, html};
use crate::layout::Page;
use crate::parts::elements::link;
use crate::parts::runs;
use crate::query::Query;
use crate::visit::Visit;

const PAGE_RUNS: usize = 50;

pub fn page(visit: &Visit<'_>) -> Result<Page> {
    // A log that cannot be read must give an error, and not look empty.
    visit.log()?;
    let before = visit.query.number("before");
    // The extra run tells whether there is an older page.
    let mut latest = runs::latest(&visit.index(), &Query::default(), before.unwrap_or(i64::MAX), PAGE_RUNS + 1)?;
    let mut paging = Html::default();
    if before.is_some() {
        paging.push(link("/runs", "Newest"));
    }
    if latest.len() > PAGE_RUNS {
        latest.truncate(PAGE_RUNS);
        paging.push(link(&Query::of("before", latest[PAGE_RUNS - 1].last_id).address("/runs"), "Older"));
    }
    let content = html!(
        r#"<p class="quiet">A run is all that one agent did, by MCP, exec and guarded servers. {remark}</p>
        {rows}
        <p id="paging" class="paging">{paging}</p>"#,
        remark = if latest.is_empty() { "There are none yet." } else { "Times are UTC." },
        rows = runs::list(visit, &latest)?,
        paging,
    );
    Ok(Page::new("Runs", content))
}
