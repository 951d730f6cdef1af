//! What a user is told where `--confine` cannot start. It never falls back to a weaker sandbox unasked.

use anyhow::anyhow;
use sandbox::command::{Forbidden, check_landlock};

/// Adds both ways on to an error that says that namespaces are forbidden.
pub fn with_ways_on(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Forbidden>() {
        Some(forbidden) => anyhow!("--confine is not available here: {forbidden}.\n{}", ways_on(forbidden).join("\n")),
        None => error.context("--confine is not available here"),
    }
}

/// Lines for the user. A command to run stands on a line of its own.
pub fn ways_on(forbidden: &Forbidden) -> Vec<String> {
    let mut lines = match sandbox::binary::path().ok().and_then(|binary| forbidden.commands(&binary)) {
        Some(commands) => vec![format!("To allow them, {}, once:", forbidden.step()), format!("  {commands}")],
        None => vec![format!("To allow them, {}.", forbidden.step())],
    };
    lines.push(match check_landlock() {
        Ok(_) => "Or use `--confine=landlock`, which needs no namespaces. It can hide no file in the project, and no \
                  service of this machine."
            .to_owned(),
        Err(missing) => format!("The other way, `--confine=landlock`, is closed too: {missing}."),
    });
    lines
}
