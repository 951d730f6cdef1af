//! One row with all its fields, for a person.

use protocol::prompt::Field;

use super::event::Event;

/// The values are the log's own, and may hold anything.
pub fn fields(event: &Event) -> Vec<Field> {
    let number = |number: Option<i64>| number.map(|number| number.to_string());
    let lines = [
        ("ID", Some(event.id.to_string())),
        ("Started", Some(event.created_at.clone())),
        ("Ended", event.ended_at.clone().or(Some("not yet".to_owned()))),
        ("Preset", Some(event.preset.clone())),
        ("Tool", Some(event.action.clone())),
        ("Summary", Some(event.summary.clone())),
        ("Method", event.method.clone()),
        ("Host", event.host.clone()),
        ("Path", event.path.clone()),
        ("Could change something", event.session.as_ref().map(|_| if event.writes { "yes" } else { "no" }.to_owned())),
        ("Decision", event.decision.clone()),
        ("Approved by", approver(event)),
        ("Status", event.status.map(|status| format!("{status}{}", if event.failed { " (failed)" } else { "" }))),
        ("Reason", event.reason().map(str::to_owned)),
        ("To allow it", event.fix.clone()),
        ("Bytes sent", number(event.bytes_sent)),
        ("Bytes received", number(event.bytes_received)),
        ("Client", event.client.clone()),
        ("Program", event.program.clone()),
        ("User", event.uid.map(|uid| format!("uid {uid}"))),
        ("Session", event.session.clone()),
        ("Run", event.run.clone()),
        ("Sent", event.sent.clone()),
    ];
    lines.into_iter().filter_map(|(label, value)| Some(Field::new(label, value?))).collect()
}

/// `None` for what did not run.
pub fn approver(event: &Event) -> Option<String> {
    Some(match (event.decision.as_deref()?, &event.approved_on, event.via_event) {
        ("approved", Some(channel), _) => format!("the owner ({channel})"),
        ("approved", None, _) => "the owner".to_owned(),
        ("windowed", _, Some(opened_by)) => format!("the owner, with the window that call {opened_by} opened"),
        ("auto", ..) if event.session.is_some() => "nobody was asked: the confirmed rules allow it".to_owned(),
        ("auto", ..) => "nobody was asked".to_owned(),
        _ => return None,
    })
}
