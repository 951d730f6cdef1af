//! Acting on what happens to the view's files while the command runs.

use sandbox::command::Namespaces;
use sandbox::view::Event;

use crate::output::warn;

/// Returns once the command's processes have been ended.
pub fn follow(namespaces: &Namespaces) {
    for event in namespaces.events() {
        match event {
            Event::CoveredAgain(path) => warn(format!("{} was replaced, and is covered again", path.display())),
            Event::NotCovered(path, reason) => warn(format!(
                "{} was replaced and cannot be covered again, so the command was ended: {reason}",
                path.display()
            )),
            Event::Changed(_) | Event::Overflow => {}
        }
    }
}
