//! The audit log, with its filters and paging.

use admin::audit_log::Decision;
use anyhow::Result;

use crate::html::{Html, html};
use crate::layout::Page;
use crate::listing::{Listing, Rest, list};
use crate::parts::calls;
use crate::parts::elements::{NAME_CHARACTERS, counted, link, shortened};
use crate::query::Query;
use crate::visit::Visit;

const PAGE_ROWS: usize = 50;
const KINDS: [(&str, &str); 4] =
    [("calls", "Agents' calls"), ("writes", "Writes"), ("failed", "Failures"), ("running", "Under way")];
/// Filters that come from links, and have no field in the form.
const LINKED_FILTERS: [&str; 4] = ["result", "since", "run", "session"];

pub fn page(visit: &Visit<'_>) -> Result<Page> {
    let query = &visit.query;
    let listing = list(visit, query, PAGE_ROWS)?;
    let content = html!(
        r#"{form}
        <p id="extent" class="quiet">{extent}</p>
        {rows}
        {unsearched}
        <p id="paging" class="paging">{paging}</p>"#,
        form = form(query),
        extent = extent(query, &listing),
        rows = calls::list("calls", &listing.events),
        unsearched = unsearched(visit, &listing)?,
        paging = paging(query, &listing),
    );
    Ok(Page::new("Audit log", content))
}

fn extent(query: &Query, listing: &Listing) -> String {
    match (query.text("q"), listing.events.is_empty(), &listing.rest) {
        (_, true, Rest::Unsearched { .. }) => "Nothing found so far.".to_owned(),
        (_, true, _) if query.number("before").is_some() => "No older events.".to_owned(),
        (_, true, _) => "No events.".to_owned(),
        (Some(_), false, _) => "Newest first. Times are UTC.".to_owned(),
        (None, false, _) => format!("{}, newest first. Times are UTC.", counted(listing.total, "row")),
    }
}

/// `live.js` asks for rows from `data-from` on, so that a refresh stops where the page did.
fn unsearched(visit: &Visit<'_>, listing: &Listing) -> Result<Html> {
    let Rest::Unsearched { last_read, rows } = listing.rest else { return Ok(Html::default()) };
    let time = visit.log()?.get(last_read)?.map(|event| format!(", of {} UTC", event.time()));
    Ok(html!(
        r#"<p id="unsearched" class="notice concern" data-from="{last_read}">
          This goes back to row {last_read}{time}, and leaves {rows} unsearched. {further}, or search them all at once
          with <code>mcp-warden audit --search</code>.
        </p>"#,
        last_read,
        time = time.unwrap_or_default(),
        rows = counted(rows, "older row"),
        further =
            link(&visit.query.without_position().with("before", last_read).address("/audit"), "Look further back"),
    ))
}

fn paging(query: &Query, listing: &Listing) -> Html {
    let newest = query.without_position();
    let mut links = Html::default();
    if query.number("before").is_some() {
        links.push(link(&newest.address("/audit"), "Newest"));
    }
    if let Rest::Before(id) = listing.rest {
        links.push(link(&newest.with("before", id).address("/audit"), "Older"));
    }
    links
}

fn form(query: &Query) -> Html {
    let chosen = query.words("decision").join(",");
    let mut decisions: Html = Decision::WORDS.iter().map(|word| option(word, word, &chosen)).collect();
    if chosen.contains(',') {
        decisions.push(option(&chosen, &chosen, &chosen));
    }
    let chosen = query.text("only").unwrap_or_default();
    html!(
        r#"<form id="filters" role="search">
          <input type="search" name="q" value="{search}" placeholder="Search" aria-label="Search">
          <input name="preset" value="{preset}" placeholder="Preset" aria-label="Preset">
          <select name="decision" aria-label="Decision"><option value="">Any decision</option>{decisions}</select>
          <select name="only" aria-label="Show"><option value="">All rows</option>{kinds}</select>
          <button>Filter</button>
          <div class="tags">{linked}</div>
        </form>"#,
        search = Html::plain(query.text("q").unwrap_or_default()),
        preset = Html::plain(query.text("preset").unwrap_or_default()),
        decisions,
        kinds = KINDS.iter().map(|(kind, label)| option(kind, label, chosen)).collect::<Html>(),
        linked = LINKED_FILTERS.iter().filter_map(|name| linked_filter(query, name)).collect::<Html>(),
    )
}

fn option(value: &str, label: &str, chosen: &str) -> Html {
    html!(
        r#"<option value="{value}" {selected}>{label}</option>"#,
        selected = if value == chosen { "selected" } else { "" },
        value = Html::plain(value),
        label = Html::plain(label),
    )
}

/// A filter that stays when the form is sent, and that a click removes.
fn linked_filter(query: &Query, name: &str) -> Option<Html> {
    let value = query.text(name)?;
    Some(html!(
        r#"<input type="hidden" name="{name}" value="{value}">
        <a class="tag" href="{without}" title="Remove this filter">{name}: {shown} ×</a>"#,
        name,
        value = Html::plain(value),
        without = query.without_position().without(name).address("/audit"),
        shown = shortened(value, NAME_CHARACTERS),
    ))
}
