//! Audit rows as text. Each is one line, whatever an agent put in it.

use protocol::text::{clip, visible};

use super::Event;

pub fn heading() -> String {
    columns(["ID", "TIME (UTC)", "DECISION", "STATUS", "PRESET", "CLIENT", "SESSION", "WHAT"])
}

pub fn row(event: &Event) -> String {
    let or_dash = |text: &Option<String>| visible(&clip(text.as_deref().unwrap_or("-"), 40));
    let data = event.outcome_data.as_deref().unwrap_or_default();
    let (status, error) = match event.outcome_kind.as_deref() {
        Some("ok") => (visible(data), String::new()),
        Some(_) => ("err".to_owned(), format!(" -> {}", visible(&clip(data, 160)))),
        None => ("...".to_owned(), String::new()),
    };
    let window = event.via_event.map_or(String::new(), |id| format!(" (window of {id})"));
    let user = event.uid.map_or(String::new(), |uid| format!(" (uid {uid})"));
    let what = format!("{}: {}{window}{user}{error}", visible(&event.action), visible(&event.summary));
    let time = visible(event.created_at.get(..19).unwrap_or_default()).replace('T', " ");
    let preset = visible(&clip(&event.preset, 40));
    columns([
        &event.id.to_string(),
        &time,
        &or_dash(&event.decision),
        &status,
        &preset,
        &or_dash(&event.client),
        &or_dash(&event.session),
        &what,
    ])
}

fn columns([id, time, decision, status, preset, client, session, what]: [&str; 8]) -> String {
    format!("{id:>5}  {time:19}  {decision:9} {status:6} {preset:14} {client:22} {session:12}  {what}")
}
