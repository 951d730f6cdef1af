//! The overview, and the pages of the presets.

use std::sync::Mutex;

use anyhow::Result;
use protocol::config::Preset;
use protocol::policy::url_encoded;
use vault::catalog::Catalog;
use vault::home::Home;

use super::chart::Tally;
use super::html::{Html, html};
use super::layout::{event_table, frame};
use crate::audit::filter::Filter;
use crate::audit::reader::Reader;

pub fn overview(home: &Home, tally: &Mutex<Tally>) -> Result<Html> {
    let log = Reader::open(home)?;
    let chart = tally.lock().unwrap_or_else(std::sync::PoisonError::into_inner).chart(&log)?;
    let latest = event_table(&log.list(&Filter { limit: Some(8), ..Filter::default() })?);
    Ok(frame(home, "Calls", html!(r#"<div class="live" id="calls">{}<h2>Latest</h2>{}</div>"#, chart, latest)))
}

pub fn presets(home: &Home) -> Result<Html> {
    let catalog = Catalog::read(home)?;
    let faults: Html = catalog.faults().iter().map(|fault| html!(r#"<p class="lock locked">{}</p>"#, fault)).collect();
    let cards: Html = catalog.entries.iter().map(|entry| card(&entry.preset, 300)).collect();
    let if_empty =
        if catalog.entries.is_empty() { "There are none yet. Try `mcp-warden preset scaffold --list`." } else { "" };
    Ok(frame(home, "Presets", html!("{}{}<p>{}</p>", faults, cards, if_empty)))
}

pub fn preset(home: &Home, name: &str) -> Result<Option<Html>> {
    let Some(entry) = Catalog::read(home)?.get(name).cloned() else { return Ok(None) };
    let calls = html!(r#"<p><a href="/audit?preset={}">Its calls</a></p>"#, url_encoded(name));
    Ok(Some(frame(home, name, html!("{}{}", card(&entry.preset, usize::MAX), calls))))
}

fn card(preset: &Preset, longest_line: usize) -> Html {
    let mut facts = vec![("It", preset.describe_trust())];
    if let Some(expiry) = preset.rules.expires_at {
        facts.push(("Expires", expiry.to_string()));
    }
    facts.extend(preset.describe_reach());
    for warning in &preset.warnings {
        facts.push(("Warning", warning.clone()));
    }
    let mut definitions = Html::default();
    for (label, text) in facts {
        definitions.push(html!("<dt>{}</dt><dd>{}</dd>", label, protocol::text::clip(&text, longest_line)));
    }
    html!(
        r#"<section><h2><a href="/presets/{}">{}</a> <span class="tag">{}</span> <span class="tag {}">{}</span></h2><p>{}</p><dl>{}</dl></section>"#,
        url_encoded(preset.name()),
        preset.name(),
        preset.kind(),
        preset.rules.approval,
        preset.rules.approval,
        preset.description,
        definitions,
    )
}
