//! The pages.

use std::sync::Mutex;

use anyhow::Result;
use protocol::config::Preset;
use protocol::policy::url_encoded;
use vault::audit::Decision;
use vault::catalog::Catalog;
use vault::home::Home;

use super::chart::Tally;
use super::html::{Html, html};
use crate::audit::event::Event;
use crate::audit::filter::Filter;
use crate::audit::reader::Reader;
use crate::status;

const PAGE_ROWS: usize = 50;

/// `live.js` keeps the parts with the class `live` up to date.
fn frame(home: &Home, title: &str, content: Html) -> Html {
    let lock = vault::admin::lock_on_record(home);
    let class = if matches!(lock, Ok(None)) { "open" } else { "locked" };
    html!(
        r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
        <title>{} · mcp-warden</title><link rel="stylesheet" href="/style.css"><script src="/live.js" defer></script>
        <nav><b>mcp-warden</b><a href="/">Overview</a><a href="/presets">Presets</a><a href="/audit">Audit log</a></nav>
        <main><div class="live" id="state"><p class="lock {}">{} · running servers: {} · waiting calls: {}</p></div><h1>{}</h1>{}</main>"#,
        title,
        class,
        status::lock_line(lock),
        status::servers(home).len(),
        status::waiting_calls(home).len(),
        title,
        content,
    )
}

pub fn overview(home: &Home, tally: &Mutex<Tally>) -> Result<Html> {
    let log = Reader::open(home)?;
    let chart = tally.lock().unwrap_or_else(std::sync::PoisonError::into_inner).chart(&log)?;
    let latest = rows(&log.list(&Filter { limit: Some(8), ..Filter::default() })?);
    Ok(frame(home, "Calls", html!(r#"<div class="live" id="calls">{}<h2>Latest</h2>{}</div>"#, chart, latest)))
}

pub fn presets(home: &Home) -> Result<Html> {
    let catalog = Catalog::read(home)?;
    let faults: Html = catalog.faults().iter().map(|fault| html!(r#"<p class="lock locked">{}</p>"#, fault)).collect();
    let cards: Html = catalog.entries.iter().map(|entry| card(&entry.preset, 300)).collect();
    let empty =
        if catalog.entries.is_empty() { "There are none yet. Try `mcp-warden preset scaffold --list`." } else { "" };
    Ok(frame(home, "Presets", html!("{}{}<p>{}</p>", faults, cards, empty)))
}

pub fn preset(home: &Home, name: &str) -> Result<Option<Html>> {
    let Some(entry) = Catalog::read(home)?.get(name).cloned() else { return Ok(None) };
    let calls = html!(r#"<p><a href="/audit?preset={}">Its calls</a></p>"#, url_encoded(name));
    Ok(Some(frame(home, name, html!("{}{}", card(&entry.preset, usize::MAX), calls))))
}

fn card(preset: &Preset, longest_line: usize) -> Html {
    let expiry = preset.rules.expires_at.map(|at| ("Expires", at.to_string()));
    let lines = [("It", preset.describe_trust())]
        .into_iter()
        .chain(expiry)
        .chain(preset.describe_reach())
        .chain(preset.warnings.iter().map(|warning| ("Warning", warning.clone())));
    html!(
        r#"<section><h2><a href="/presets/{}">{}</a> <span class="tag">{}</span> <span class="tag {}">{}</span></h2><p>{}</p><dl>{}</dl></section>"#,
        url_encoded(preset.name()),
        preset.name(),
        preset.kind(),
        preset.rules.approval,
        preset.rules.approval,
        preset.description,
        lines
            .map(|(label, text)| html!("<dt>{}</dt><dd>{}</dd>", label, protocol::text::clip(&text, longest_line)))
            .collect::<Html>(),
    )
}

pub fn audit(home: &Home, query: &str) -> Result<Html> {
    let pairs: Vec<(String, String)> =
        form_urlencoded::parse(query.as_bytes()).into_owned().filter(|(_, value)| !value.is_empty()).collect();
    let all = |key: &'static str| pairs.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.clone());
    let number = |key| all(key).next().and_then(|text| text.parse().ok());
    let filter = Filter {
        decisions: all("decision")
            .flat_map(|list| list.split(',').map(str::to_lowercase).collect::<Vec<_>>())
            .collect(),
        preset: all("preset").next(),
        session: all("session").next(),
        search: all("q").next(),
        before: number("before"),
        from: number("from"),
        limit: Some(PAGE_ROWS as u32 + 1),
        ..Filter::default()
    };
    let log = Reader::open(home)?;
    let (newest, mut events) = (log.newest()?, log.list(&filter)?);
    // A refresh need not look again at older rows that did not match.
    let from = events.last().map_or(newest + 1, |event| event.id);
    let kept = pairs.iter().filter(|(key, _)| !matches!(key.as_str(), "before" | "from"));
    let link = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish();
    let has_older = events.len() > PAGE_ROWS;
    events.truncate(PAGE_ROWS);
    let older: Html = events
        .last()
        .filter(|_| has_older)
        .map(|last| html!(r#"<a href="/audit?{}&amp;before={}">Older</a>"#, link, last.id))
        .into_iter()
        .collect();
    let newer: Html = filter.before.map(|_| html!(r#"<a href="/audit?{}">Newest</a> "#, link)).into_iter().collect();
    let option = |word: &&str| {
        html!(
            "<option {}>{}</option>",
            if filter.decisions.iter().any(|chosen| chosen == word) { "selected" } else { "" },
            word
        )
    };
    let content = html!(
        r#"<form><input type="search" name="q" value="{}" placeholder="Search" aria-label="Search"><input name="preset" value="{}" placeholder="Preset" aria-label="Preset">
        <select name="decision" aria-label="Decision"><option value="">Any decision</option>{}</select><button>Filter</button></form>
        <div class="live" id="calls" data-from="{}">{}<p class="paging">{}{}</p></div>"#,
        filter.search.as_deref().unwrap_or_default(),
        filter.preset.as_deref().unwrap_or_default(),
        Decision::WORDS.iter().map(option).collect::<Html>(),
        from,
        rows(&events),
        newer,
        older,
    );
    Ok(frame(home, "Audit log", content))
}

fn rows(events: &[Event]) -> Html {
    let row = |event: &Event| {
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let outcome =
            event.outcome_data.as_deref().map_or("running".to_owned(), |data| protocol::text::clip(data, 200));
        html!(
            r#"<tr><td class="quiet">{}<td><span class="tag {}">{}</span><td><a href="/audit?preset={}">{}</a>
            <td class="what"><code>{}</code><div class="quiet">{} · {}</div><td><a class="quiet" href="/audit?session={}">{}</a>"#,
            event.created_at.get(..19).unwrap_or_default().replace('T', " "),
            text(&event.decision),
            event.decision.as_ref().unwrap_or(&event.action),
            url_encoded(&event.preset),
            event.preset,
            event.summary,
            event.action,
            outcome,
            url_encoded(&text(&event.session)),
            text(&event.client),
        )
    };
    if events.is_empty() {
        return html!(r#"<p class="quiet">No events.</p>"#);
    }
    html!(
        "<table><thead><tr><th>Time (UTC)<th>Decision<th>Preset<th>Call<th>Client<tbody>{}</table>",
        events.iter().map(row).collect::<Html>()
    )
}
