//! The overview: first what needs the owner, and then what agents did.

use std::cmp::Reverse;

use admin::status::{Found, WaitingPrompt, waiting_prompts};
use anyhow::Result;

use crate::entry_status::EntryStatuses;
use crate::html::{Html, html};
use crate::index::Name;
use crate::layout::Page;
use crate::listing::list;
use crate::parts::elements::{
    LINE_CHARACTERS, NAME_CHARACTERS, command, count_link, counted, link, quiet, section, shortened, tag,
};
use crate::parts::{calls, chart, concerns, runs};
use crate::query::Query;
use crate::visit::Visit;

const FEW: usize = 5;
const MOST_PRESETS: usize = 12;
/// The lines of a prompt that say which call it is. Bodies and values are for the prompt alone.
const IDENTIFYING_LABELS: [&str; 6] = ["Client", "Request", "Host", "Command", "Query", "Tool"];

pub fn page(visit: &Visit<'_>) -> Result<Page> {
    let start = chart::start();
    let recent = Query::of("since", start);
    let mut content = Html::from_iter([
        section("waiting", "Waiting for your answer", waiting(visit)?),
        section("failures", "Failed in the last 48 hours", newest_calls(visit, "failed", &recent)?),
        section("refusals", "Refused in the last 48 hours", refusals(visit, &recent)?),
        section("standing", "Presets and servers to look at", entries_to_look_at(visit)),
    ]);
    if content.is_empty() && visit.catalog.is_ok() && !visit.is_behind {
        content = html!(r#"<p id="calm">No call is waiting, and none failed or was refused in the last 48 hours.</p>"#);
    }

    let chart = chart::chart(&visit.index(), start)?;
    let latest_runs = runs::latest(&visit.index(), &Query::default(), i64::MAX, FEW)?;
    let latest_calls = list(visit, &Query::of("only", "calls"), FEW)?.events;
    content.push(Html::from_iter([
        section("running", "Under way", newest_calls(visit, "running", &Query::default())?),
        section("writes", "Writes in the last 48 hours", newest_calls(visit, "writes", &recent)?),
        section("runs", "Recent runs", runs::list(visit, &latest_runs)?),
        section("chart", "Calls in the last 48 hours", chart),
        section("latest", "Latest calls", calls::list("latest", &latest_calls)),
    ]));
    Ok(Page::new("Overview", content))
}

fn waiting(visit: &Visit<'_>) -> Result<Html> {
    let mut prompts = waiting_prompts(visit.home)?;
    if prompts.is_empty() {
        return Ok(Html::default());
    }
    prompts.sort_by_key(|found| found.activity.since);
    Ok(html!(r#"<ol class="rows">{rows}</ol>"#, rows = prompts.iter().map(waiting_row).collect::<Html>()))
}

fn waiting_row(found: &Found<WaitingPrompt>) -> Html {
    let WaitingPrompt { since, prompt, on_terminal } = &found.activity;
    let mut lines = Html::default();
    for (label, value) in prompt.fields() {
        if IDENTIFYING_LABELS.contains(&label.as_str()) && !prompt.is_confidential() {
            let value = shortened(value, LINE_CHARACTERS);
            lines.push(html!(r#"<div class="quiet">{label}: {value}</div>"#, label, value));
        }
    }
    html!(
        r#"<li id="waiting-{key}" class="row">
          <time class="quiet">{since}</time>
          <div class="tags">{tag}</div>
          <div class="what">{title}{lines}{answer}</div>
        </li>"#,
        key = since.as_nanosecond(),
        since = since.strftime("%F %T"),
        tag = tag("pending", "waiting"),
        title = shortened(prompt.title(), LINE_CHARACTERS),
        lines,
        answer = if *on_terminal { command("mcp-warden approve") } else { Html::default() },
    )
}

/// The newest calls of one kind, and a link to all of them.
fn newest_calls(visit: &Visit<'_>, kind: &str, among: &Query) -> Result<Html> {
    let rows = among.with("only", kind);
    let listing = list(visit, &rows, FEW)?;
    let mut content = calls::list(kind, &listing.events);
    if listing.total > FEW {
        let all = link(&rows.address("/audit"), &format!("All {}", counted(listing.total, "call")));
        content.push(html!(r#"<p class="paging">{all}</p>"#, all));
    }
    Ok(content)
}

fn refusals(visit: &Visit<'_>, recent: &Query) -> Result<Html> {
    let refused = recent.with("result", "refused");
    let index = visit.index();
    let mut counts = vec![0; index.name_count()];
    for entry in index.select(&refused)? {
        counts[entry.preset as usize] += 1;
    }
    let mut presets: Vec<(Name, usize)> = (0..).zip(counts).filter(|(_, count)| *count > 0).collect();
    presets.sort_by_key(|(_, count)| Reverse(*count));

    let mut links = Html::default();
    for (preset, count) in presets.iter().take(MOST_PRESETS) {
        let name = index.name(*preset);
        let label = shortened(name, NAME_CHARACTERS) + ":";
        let link = count_link("refused", &label, *count, &refused.with("preset", name));
        links.push(html!(r#"<span id="refused-{preset}">{link}</span>"#, preset, link));
    }
    if presets.len() > MOST_PRESETS {
        links.push(link(&refused.address("/audit"), &format!("All {}", counted(presets.len(), "preset"))));
    }
    Ok(if links.is_empty() { links } else { html!(r#"<p class="tags">{links}</p>"#, links) })
}

fn entries_to_look_at(visit: &Visit<'_>) -> Html {
    let Ok(catalog) = &visit.catalog else { return Html::default() };
    let statuses = EntryStatuses::read(visit, catalog);
    let mut content = concerns::unchecked_notice(&statuses);
    content.push(concerns::other_faults(catalog, &statuses));

    let with_concerns: Vec<_> = statuses.all.iter().filter(|status| !status.concerns.is_empty()).collect();
    if !with_concerns.is_empty() {
        let rows: Html = with_concerns.iter().take(MOST_PRESETS).map(|status| concerns::rows(status)).collect();
        content.push(html!(r#"<ul id="concerns" class="rows">{rows}</ul>"#, rows));
    }
    if with_concerns.len() > MOST_PRESETS {
        content.push(quiet(&format!("{} more are marked under Presets.", with_concerns.len() - MOST_PRESETS)));
    }
    content
}
