//! One run: its writes, and then all its calls in the order that it made them.

use anyhow::Result;

use crate::html::{Html, html};
use crate::layout::Page;
use crate::listing::{Rest, list};
use crate::parts::elements::{counted, link, quiet, run_address, section};
use crate::parts::{calls, runs};
use crate::query::Query;
use crate::visit::Visit;

const PAGE_ROWS: usize = 50;

pub fn page(visit: &Visit<'_>, name: &str) -> Result<Page> {
    // A log that cannot be read must give an error, and not look empty.
    visit.log()?;
    let rows = Query::of("run", name);
    let Some(run) = runs::latest(&visit.index(), &rows, i64::MAX, 1)?.pop() else {
        return Ok(Page::not_found("The log has no such run. It may have been pruned."));
    };
    let content = html!(
        r#"<p class="quiet">{calls} from {started} to {last_call} UTC · run {name}</p>
        <p id="counts" class="tags">{counts}</p>
        {writes}{timeline}"#,
        calls = counted(run.calls, "call"),
        started = run.started.strftime("%F %T"),
        last_call = run.last_call.strftime("%F %T"),
        name,
        counts = run.counts(),
        writes = section("writes", "Writes", writes(visit, &rows)?),
        timeline = section("timeline", "Timeline", timeline(visit, name, &rows)?),
    );
    Ok(Page::new(format!("Run of {}", run.client(visit)?), content))
}

fn writes(visit: &Visit<'_>, rows: &Query) -> Result<Html> {
    let rows = rows.with("only", "writes");
    let mut listing = list(visit, &rows, PAGE_ROWS)?;
    listing.events.reverse();
    let mut content = match listing.rest {
        Rest::Before(id) => {
            let text = counted(listing.total - PAGE_ROWS, "earlier write");
            paging("earlier-writes", &rows.with("before", id).address("/audit"), &text)
        }
        _ if listing.total == 0 => quiet("No call that could change something was let through."),
        _ => Html::default(),
    };
    content.push(calls::list("writes", &listing.events));
    Ok(content)
}

fn timeline(visit: &Visit<'_>, name: &str, rows: &Query) -> Result<Html> {
    let before = visit.query.number("before");
    let mut listing = list(visit, &rows.with("before", before.unwrap_or(i64::MAX)), PAGE_ROWS)?;
    listing.events.reverse();
    let mut content = Html::default();
    if let Rest::Before(id) = listing.rest {
        let earlier = Query::of("before", id).address(&run_address(name)) + "#timeline";
        content.push(paging("earlier", &earlier, "Earlier calls"));
    }
    content.push(calls::list("timeline", &listing.events));
    if before.is_some() {
        content.push(paging("latest", &(run_address(name) + "#timeline"), "Latest calls"));
    }
    Ok(content)
}

fn paging(id: &str, address: &str, text: &str) -> Html {
    html!(r#"<p id="{id}" class="paging">{link}</p>"#, id, link = link(address, text))
}
