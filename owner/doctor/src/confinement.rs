//! Checks the broker's sandbox, by starting confined children that each try something forbidden.

use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use admin::Home;
use sandbox::command::Starting;
use sandbox::probe::{GOT_THROUGH, REFUSED};

use super::report::{Check, Level, Report};

/// Each attempt, as `__probe` takes it and as the report words it.
const ATTEMPTS: [(&str, &str); 3] = [("read", "open a file"), ("socket", "use a socket"), ("exec", "run a program")];

/// `fault_level` is lower where the config waives seccomp.
pub fn check(report: &mut Report, home: &Home, fault_level: Level) {
    let start = attempt(home, "nothing");
    if !start.as_ref().is_ok_and(|output| output.status.code() == Some(GOT_THROUGH)) {
        let cause = start.map_or_else(|error| error.to_string(), |output| error_message(&output));
        return report.add("sandbox", fault_level, format!("the broker cannot be confined here: {cause}"));
    }
    for (word, action) in ATTEMPTS {
        let status = attempt(home, word).ok().map(|output| output.status);
        if let Some(signal) = status.and_then(|status| status.signal()) {
            report.ok("sandbox", format!("a confined child tried to {action}, and was killed (signal {signal})"));
        } else if status.and_then(|status| status.code()) == Some(REFUSED) {
            report.ok("sandbox", format!("a confined child tried to {action}, and was refused"));
        } else {
            let detail = format!("a confined child was able to {action}. Do not use this system with real keys");
            report.add("sandbox", fault_level, detail);
        }
    }
}

/// Only `exec --confine` needs these kernel features, so their absence is only a warning.
pub fn check_confining(report: &mut Report) {
    match Starting::new().and_then(Starting::finish) {
        Ok(_) => report.ok("confine", "`exec --confine` is available"),
        Err(error) => report.checks.push(Check {
            area: "confine",
            level: Level::Warning,
            detail: format!("`exec --confine` is not available: {error:#}"),
            fix: error.downcast_ref().map(supervisor::exec::ways_on).unwrap_or_default(),
        }),
    }
}

fn attempt(home: &Home, word: &str) -> std::io::Result<Output> {
    sandbox::binary::command()?.args(["__probe", "broker", word]).arg(home.dir()).output()
}

/// The child's error message, which names the mechanism that failed.
fn error_message(output: &Output) -> String {
    match String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("Error: ") {
        "" => format!("a child ended with {}", output.status),
        words => words.to_owned(),
    }
}
