//! The audit log, with its filters and paging.

use anyhow::Result;
use state::audit::Decision;
use state::home::Home;

use super::html::{Html, html};
use super::layout::{event_table, frame};
use crate::audit::filter::Filter;
use crate::audit::reader::Reader;

const PAGE_ROWS: usize = 50;

/// The names and values in a page's address. A form sends its empty fields too, and those are left out.
struct Query(Vec<(String, String)>);

pub fn page(home: &Home, query: &str) -> Result<Html> {
    let query = Query::parse(query);
    let filter = query.filter();
    let log = Reader::open(home)?;
    let newest = log.newest()?;
    let mut events = log.list(&filter)?;
    // A refresh need not look again at older rows that did not match.
    let refresh_from = events.last().map_or(newest + 1, |event| event.id);

    let same_filters = query.without_position();
    let mut paging = Html::default();
    if filter.before.is_some() {
        paging.push(html!(r#"<a href="/audit?{}">Newest</a> "#, same_filters));
    }
    if events.len() > PAGE_ROWS {
        events.truncate(PAGE_ROWS);
        let oldest_shown = events[PAGE_ROWS - 1].id;
        paging.push(html!(r#"<a href="/audit?{}&amp;before={}">Older</a>"#, same_filters, oldest_shown));
    }
    let content = html!(
        r#"{}
        <div class="live" id="calls" data-from="{}">{}<p class="paging">{}</p></div>"#,
        filter_form(&filter),
        refresh_from,
        event_table(&events),
        paging,
    );
    Ok(frame(home, "Audit log", content))
}

fn filter_form(filter: &Filter) -> Html {
    let mut options = Html::default();
    for decision in Decision::WORDS {
        let is_chosen = filter.decisions.iter().any(|chosen| chosen == decision);
        options.push(html!("<option {}>{}</option>", if is_chosen { "selected" } else { "" }, decision));
    }
    html!(
        r#"<form><input type="search" name="q" value="{}" placeholder="Search" aria-label="Search"><input name="preset" value="{}" placeholder="Preset" aria-label="Preset">
        <select name="decision" aria-label="Decision"><option value="">Any decision</option>{}</select><button>Filter</button></form>"#,
        filter.search.as_deref().unwrap_or_default(),
        filter.preset.as_deref().unwrap_or_default(),
        options,
    )
}

impl Query {
    fn parse(query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    fn filter(&self) -> Filter {
        let mut decisions = Vec::new();
        for (name, list) in &self.0 {
            if name == "decision" {
                decisions.extend(list.split(',').map(str::to_lowercase));
            }
        }
        Filter {
            decisions,
            preset: self.text("preset"),
            session: self.text("session"),
            search: self.text("q"),
            before: self.number("before"),
            from: self.number("from"),
            // The extra row tells whether there is an older page.
            limit: Some(PAGE_ROWS as u32 + 1),
            ..Filter::default()
        }
    }

    fn text(&self, wanted: &str) -> Option<String> {
        let (_, value) = self.0.iter().find(|(name, _)| name == wanted)?;
        Some(value.clone())
    }

    fn number(&self, wanted: &str) -> Option<i64> {
        self.text(wanted)?.parse().ok()
    }

    /// The query of the newest page with the same filters.
    fn without_position(&self) -> String {
        let filters = self.0.iter().filter(|(name, _)| name != "before" && name != "from");
        form_urlencoded::Serializer::new(String::new()).extend_pairs(filters).finish()
    }
}
