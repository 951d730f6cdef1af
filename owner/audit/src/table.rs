//! Audit rows as text. A row is one line, whatever an agent put in its fields.

use protocol::text::{clip, visible};

use super::event::Event;

pub fn heading() -> String {
    columns(["ID", "TIME (UTC)", "DECISION", "STATUS", "PRESET", "CLIENT", "SESSION", "WHAT"])
}

pub fn row(event: &Event) -> String {
    let or_dash = |text: &Option<String>| visible(&clip(text.as_deref().unwrap_or("-"), 40));
    columns([
        &event.id.to_string(),
        &visible(&event.time()),
        &or_dash(&event.decision),
        &status(event),
        &visible(&clip(&event.preset, 40)),
        &or_dash(&event.client),
        &or_dash(&event.session),
        &what_happened(event),
    ])
}

fn status(event: &Event) -> String {
    match event.outcome_kind.as_deref() {
        Some("ok") if event.is_of_sandbox() => "ok".to_owned(),
        Some("ok") => visible(event.outcome_data.as_deref().unwrap_or_default()),
        Some(_) => "err".to_owned(),
        None => "...".to_owned(),
    }
}

fn what_happened(event: &Event) -> String {
    let mut text = format!("{}: {}", visible(&event.action), visible(&event.summary));
    if let Some(approval) = event.via_event {
        text += &format!(" (window of {approval})");
    }
    if let Some(uid) = event.uid {
        text += &format!(" (uid {uid})");
    }
    if let Some(reason) = event.reason() {
        text += &format!(" -> {}", visible(reason));
    }
    text
}

fn columns([id, time, decision, status, preset, client, session, what]: [&str; 8]) -> String {
    format!("{id:>5}  {time:19}  {decision:9} {status:6} {preset:14} {client:22} {session:12}  {what}")
}
