//! One row with all its fields, for a person.

use admin::audit_log::Decision;

use crate::event::Event;

pub struct Field {
    pub kind: Kind,
    pub label: &'static str,
    /// Straight from the log, so it may hold any character.
    pub value: String,
}

/// What a field holds, as far as that decides how it is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The id, the summary, the reason or the fix. The web page shows these above the other fields.
    Headline,
    Preset,
    Session,
    Run,
    Approver,
    /// The only kind whose line breaks are its own.
    Multiline,
    Other,
}

/// The fields that the row has a value for.
pub fn fields(event: &Event) -> Vec<Field> {
    let number = |number: Option<i64>| number.map(|number| number.to_string());
    let writes = event.session.as_ref().map(|_| if event.writes { "yes" } else { "no" }.to_owned());
    let status =
        event.status.map(|status| if event.failed { format!("{status} (failed)") } else { status.to_string() });
    let all = [
        (Kind::Headline, "ID", Some(event.id.to_string())),
        (Kind::Other, "Started", Some(event.created_at.clone())),
        (Kind::Other, "Ended", event.ended_at.clone().or(Some("not yet".to_owned()))),
        (Kind::Preset, "Preset", Some(event.preset.clone())),
        (Kind::Other, "Tool", Some(event.action.clone())),
        (Kind::Headline, "Summary", Some(event.summary.clone())),
        (Kind::Other, "Method", event.method.clone()),
        (Kind::Other, "Host", event.host.clone()),
        (Kind::Other, "Path", event.path.clone()),
        (Kind::Other, "Could change something", writes),
        (Kind::Other, "Decision", event.decision.clone()),
        (Kind::Approver, "Approved by", approver(event)),
        (Kind::Other, "Status", status.filter(|_| !event.is_of_sandbox())),
        (Kind::Headline, "Reason", event.reason().map(str::to_owned)),
        (Kind::Headline, "To allow it", event.fix.clone()),
        (Kind::Other, "Bytes sent", number(event.bytes_sent)),
        (Kind::Other, "Bytes received", number(event.bytes_received)),
        (Kind::Other, "Client", event.client.clone()),
        (Kind::Other, "Program", event.program.clone()),
        (Kind::Other, "User", event.uid.map(|uid| format!("uid {uid}"))),
        (Kind::Session, "Session", event.session.clone()),
        (Kind::Run, "Run", event.run.clone()),
        (Kind::Multiline, "Sent", event.sent.clone()),
    ];
    all.into_iter().filter_map(|(kind, label, value)| Some(Field { kind, label, value: value? })).collect()
}

/// `None` for a call that did not run.
fn approver(event: &Event) -> Option<String> {
    Some(match (event.known_decision()?, &event.approved_on, event.via_event) {
        (Decision::Approved, Some(channel), _) => format!("the owner ({channel})"),
        (Decision::Approved, None, _) => "the owner".to_owned(),
        (Decision::Windowed, _, Some(opened_by)) => format!("the owner, with the window that call {opened_by} opened"),
        (Decision::Auto, ..) if event.is_of_sandbox() => return None,
        (Decision::Auto, ..) if event.session.is_some() => "nobody was asked: the confirmed rules allow it".to_owned(),
        (Decision::Auto, ..) => "nobody was asked".to_owned(),
        _ => return None,
    })
}
