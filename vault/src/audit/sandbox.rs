//! What the rows of a run's sandbox say.

use protocol::sandbox_call::{HostQuestion, SandboxCall, SandboxEvent};
use state::audit::Facts;

pub(crate) fn summary_and_facts(call: &SandboxCall) -> (String, Facts) {
    match call {
        SandboxCall::Record(event) => (summary(event), facts(event)),
        SandboxCall::Ask(HostQuestion { to, .. }) => {
            let facts = Facts { method: Some("ask".to_owned()), host: Some(to.to_string()), ..Facts::default() };
            (format!("allow connections to {to} for this run"), facts)
        }
        SandboxCall::CheckLock | SandboxCall::AwaitCallers => ("check on the run".to_owned(), Facts::default()),
    }
}

/// Why the sandbox stopped what the event is about. `None` if it stopped nothing.
pub(crate) fn refusal(event: &SandboxEvent) -> Option<&str> {
    match event {
        SandboxEvent::ConnectionRefused { reason, .. } | SandboxEvent::NotCovered { reason, .. } => Some(reason),
        SandboxEvent::MadeInert { how, .. } => Some(how),
        SandboxEvent::SettingDropped { .. } => Some("the setting is not known to be harmless"),
        SandboxEvent::LimitReached { .. } => Some("the run has as many of these rows as it may"),
        SandboxEvent::Connected { .. }
        | SandboxEvent::DevServerOpened { .. }
        | SandboxEvent::CoveredAgain { .. }
        | SandboxEvent::Changed { .. }
        | SandboxEvent::SettingPassedOn { .. } => None,
    }
}

fn summary(event: &SandboxEvent) -> String {
    match event {
        SandboxEvent::Connected { to, address: None } => format!("connect to {to} through your proxy"),
        SandboxEvent::Connected { to, address: Some(address) } if address.to_string() != to.host => {
            format!("connect to {to} at {address}")
        }
        SandboxEvent::Connected { to, .. } | SandboxEvent::ConnectionRefused { to, .. } => format!("connect to {to}"),
        SandboxEvent::DevServerOpened { port } => format!("opened the command's port {port} on this machine"),
        SandboxEvent::CoveredAgain { path } => format!("covered {path} again, after it was replaced"),
        SandboxEvent::NotCovered { path, .. } => format!("ended the command, as {path} could not be covered again"),
        SandboxEvent::MadeInert { path, .. } => format!("made {path} inert"),
        SandboxEvent::Changed { path, how } => format!("{path} {how}"),
        SandboxEvent::SettingPassedOn { path, setting } => format!("passed {setting} on to {path}"),
        SandboxEvent::SettingDropped { path, setting } => format!("kept {setting} out of {path}"),
        SandboxEvent::LimitReached { kind } => format!("further `{kind}` events are not on record"),
    }
}

fn facts(event: &SandboxEvent) -> Facts {
    let mut facts = Facts { method: Some(event.kind().to_owned()), ..Facts::default() };
    match event {
        SandboxEvent::Connected { to, .. } => facts.host = Some(to.to_string()),
        SandboxEvent::ConnectionRefused { to, flag, .. } => {
            facts.host = Some(to.to_string());
            facts.fix.clone_from(flag);
        }
        SandboxEvent::DevServerOpened { port } => facts.host = Some(format!("localhost:{port}")),
        SandboxEvent::Changed { path, .. } | SandboxEvent::SettingPassedOn { path, .. } => {
            facts.path = Some(path.clone());
            facts.writes = true;
        }
        SandboxEvent::CoveredAgain { path }
        | SandboxEvent::NotCovered { path, .. }
        | SandboxEvent::MadeInert { path, .. }
        | SandboxEvent::SettingDropped { path, .. } => facts.path = Some(path.clone()),
        SandboxEvent::LimitReached { .. } => {}
    }
    facts
}
