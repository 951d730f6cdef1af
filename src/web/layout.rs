//! The parts that several pages have.

use policy::url_encoded;
use protocol::text::clip;
use state::home::Home;

use super::html::{Html, html};
use crate::audit::event::Event;
use crate::status;

/// `live.js` keeps the parts with the class `live` up to date.
pub fn frame(home: &Home, title: &str, content: Html) -> Html {
    let lock = admin::lock_on_record(home);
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

pub fn event_table(events: &[Event]) -> Html {
    if events.is_empty() {
        return html!(r#"<p class="quiet">No events.</p>"#);
    }
    let rows: Html = events.iter().map(event_row).collect();
    html!("<table><thead><tr><th>Time (UTC)<th>Decision<th>Preset<th>Call<th>Client<tbody>{}</table>", rows)
}

fn event_row(event: &Event) -> Html {
    let outcome = match &event.outcome_data {
        Some(data) => clip(data, 200),
        None => "running".to_owned(),
    };
    html!(
        r#"<tr><td class="quiet">{}<td><span class="tag {}">{}</span><td><a href="/audit?preset={}">{}</a>
            <td class="what"><code>{}</code><div class="quiet">{} · {}</div><td><a class="quiet" href="/audit?session={}">{}</a>"#,
        event.time(),
        event.decision.as_deref().unwrap_or_default(),
        event.decision.as_ref().unwrap_or(&event.action),
        url_encoded(&event.preset),
        event.preset,
        event.summary,
        event.action,
        outcome,
        url_encoded(event.session.as_deref().unwrap_or_default()),
        event.client.as_deref().unwrap_or_default(),
    )
}
