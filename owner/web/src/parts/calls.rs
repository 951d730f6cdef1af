//! Rows of the log, as a list.

use audit::event::Event;
use policy::EntryId;

use super::elements::{LINE_CHARACTERS, NAME_CHARACTERS, link, preset_address, run_address, shortened, tag};
use crate::html::{Html, html};

/// A row may be in two lists of a page, so its element's `id` includes the list's.
pub fn list(id: &str, events: &[Event]) -> Html {
    if events.is_empty() {
        return Html::default();
    }
    let rows: Html = events.iter().map(|event| row(id, event)).collect();
    html!(r#"<ol id="{id}-list" class="rows">{rows}</ol>"#, id, rows)
}

fn row(list: &str, event: &Event) -> Html {
    let reason = event.reason().map(|reason| shortened(reason, LINE_CHARACTERS));
    html!(
        r#"<li id="{list}-{id}" class="row call {class}">
          <time class="quiet">{time}</time>
          <div class="tags">{tags}</div>
          <div class="what">
            <a class="summary" href="/calls/{id}">{summary}</a>
            <div class="reason">{reason}</div>
            <div class="quiet">{origin}</div>
          </div>
        </li>"#,
        list,
        id = event.id,
        class = if event.failed { "faulty" } else { "" },
        time = event.time(),
        tags = tags(event),
        summary = shortened(if event.summary.is_empty() { &event.action } else { &event.summary }, LINE_CHARACTERS),
        reason = reason.unwrap_or_default(),
        origin = origin(event),
    )
}

fn origin(event: &Event) -> Html {
    let tool = shortened(&event.action, NAME_CHARACTERS);
    let preset = shortened(&event.preset, NAME_CHARACTERS);
    let Some(run) = &event.run else { return html!("{preset} · {tool}", preset, tool) };
    let preset = if preset.trim().is_empty() { html!("no preset") } else { link(&preset_address_of(event), &preset) };
    let client = shortened(event.client.as_deref().unwrap_or("its run"), NAME_CHARACTERS);
    html!("{preset} · {tool} · {run}", preset, tool, run = link(&run_address(run), &client))
}

/// The row of a server's start has the server's bare name.
pub fn preset_address_of(event: &Event) -> String {
    match event.action.as_str() {
        "run" => preset_address(&EntryId::server(&event.preset).to_string()),
        _ => preset_address(&event.preset),
    }
}

/// The tags for how the call went. A decision has its colour only if the call has ended and did not fail.
pub fn tags(event: &Event) -> Html {
    let decision = event.decision.as_deref().unwrap_or(if event.is_of_sandbox() { "sandbox" } else { "owner" });
    let mut tags = match event.status {
        Some(status) if event.failed => tag("failed", &format!("failed {status}")),
        None if event.failed => tag("failed", "failed"),
        _ if event.outcome_kind.is_none() && event.ran() => tag("running", "running"),
        Some(status) if event.session.is_some() && !event.is_of_sandbox() => {
            tag(decision, &format!("{decision} {status}"))
        }
        _ => tag(decision, decision),
    };
    if event.writes && event.ran() {
        tags.push(tag("write", "write"));
    }
    tags
}
