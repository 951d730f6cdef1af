//! Acting on what happens to the view's files while the command runs.

use std::sync::mpsc::Sender;

use protocol::sandbox_call::SandboxEvent;
use sandbox::command::Namespaces;
use sandbox::view::Event;

use super::runs_later::Changes;
use crate::exec::run_log::RunLog;
use crate::output::warn;

/// Returns once the command's processes have been ended.
pub fn follow(namespaces: &Namespaces, log: &RunLog, changes: &Changes, to_keys: Option<Sender<Event>>) {
    for event in namespaces.events() {
        if let Some(to_keys) = &to_keys {
            let _ = to_keys.send(event.clone());
        }
        match event {
            Event::CoveredAgain(path) if plan::name_service::is_covered(&path) => {}
            Event::CoveredAgain(path) => {
                log.record(SandboxEvent::CoveredAgain { path: path.to_string_lossy().into_owned() });
                if !changes.replaced_in_passing.contains(&path) {
                    warn(format!("{} was replaced, and is covered again", path.display()));
                }
            }
            Event::NotCovered(path, reason) => {
                let path = path.to_string_lossy().into_owned();
                log.record(SandboxEvent::NotCovered { path: path.clone(), reason: reason.clone() });
                warn(format!("{path} was replaced and cannot be covered again, so the command was ended: {reason}"));
            }
            Event::Changed(path) => drop(changes.sender.send(Some(path))),
            Event::Overflow => drop(changes.sender.send(None)),
        }
    }
}
