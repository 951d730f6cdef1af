//! The overview, and the pages of the presets.

use std::sync::Mutex;

use anyhow::Result;
use policy::Preset;
use policy::url_encoded;
use protocol::prompt::Field;
use state::home::Home;
use vault::Catalog;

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
    let cards: Html = catalog.presets.iter().map(|loaded| card(&loaded.preset, 300)).collect();
    let if_empty =
        if catalog.presets.is_empty() { "There are none yet. Try `mcp-warden preset scaffold --list`." } else { "" };
    Ok(frame(home, "Presets", html!("{}{}<p>{}</p>", faults, cards, if_empty)))
}

pub fn preset(home: &Home, name: &str) -> Result<Option<Html>> {
    let Some(loaded) = Catalog::read(home)?.get(name).cloned() else { return Ok(None) };
    let calls = html!(r#"<p><a href="/audit?preset={}">Its calls</a></p>"#, url_encoded(name));
    Ok(Some(frame(home, name, html!("{}{}", card(&loaded.preset, usize::MAX), calls))))
}

fn card(preset: &Preset, longest_line: usize) -> Html {
    let mut facts = vec![Field::new("It", preset.describe_trust())];
    if let Some(expiry) = preset.rules.expires_at {
        facts.push(Field::new("Expires", expiry.to_string()));
    }
    facts.extend(preset.describe_reach());
    for warning in &preset.warnings {
        facts.push(Field::new("Warning", warning));
    }
    let mut definitions = Html::default();
    for Field { label, value } in facts {
        definitions.push(html!("<dt>{}</dt><dd>{}</dd>", label, protocol::text::clip(&value, longest_line)));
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
