//! One row of the log, whole.

use anyhow::Result;
use audit::details::{Kind, fields};
use audit::event::Event;
use protocol::limits::NAME_BYTES;

use crate::html::{Html, html};
use crate::layout::Page;
use crate::parts::calls;
use crate::parts::elements::{command, definition, folded, link, run_address, section};
use crate::query::Query;
use crate::visit::Visit;

pub fn page(visit: &Visit<'_>, id: &str) -> Result<Page> {
    let Some(event) = id.parse().map_or(Ok(None), |id| visit.log()?.get(id))? else {
        return Ok(Page::not_found("The log has no such row. It may have been pruned."));
    };
    let reason = event.reason().map(|reason| html!(r#"<p class="card summary">{reason}</p>"#, reason));
    let content = html!(
        r#"<p class="tags">{tags}</p>
        <div id="summary" class="card summary">{summary}</div>
        {reason}{fix}{details}"#,
        tags = calls::tags(&event),
        summary = folded(&event.summary),
        reason = section("reason", "Reason", reason.unwrap_or_default()),
        fix = section("cure", "To allow it", event.fix.as_deref().map(command).unwrap_or_default()),
        details = section("details", "Details", details(&event)),
    );
    let kind = if event.session.is_some() { "Call" } else { "Record" };
    Ok(Page::new(format!("{kind} {}", event.id), content))
}

fn details(event: &Event) -> Html {
    let mut definitions = Html::default();
    for field in fields(event).iter().filter(|field| field.kind != Kind::Headline) {
        let text = &field.value;
        let value = match (field.kind, event.via_event) {
            (Kind::Preset, _) if event.session.is_some() && (1..=NAME_BYTES).contains(&text.len()) => {
                link(&calls::preset_address_of(event), text)
            }
            (Kind::Run, _) => link(&run_address(text), text),
            (Kind::Session, _) => link(&Query::of("session", text).address("/audit"), text),
            (Kind::Approver, Some(approval)) => link(&format!("/calls/{approval}"), text),
            _ => folded(text),
        };
        definitions.push(definition(field.label, value));
    }
    html!(r#"<dl class="card">{definitions}</dl>"#, definitions)
}
