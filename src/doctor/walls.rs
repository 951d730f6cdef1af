//! Starting children with the broker's walls, and having each try something.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};

use sandbox::probe::{GOT_THROUGH, REFUSED};
use state::home::Home;

use super::report::{Level, Report};

/// The probe's word for each, and ours.
const ATTEMPTS: [(&str, &str); 3] = [("read", "open a file"), ("socket", "use a socket"), ("exec", "run a program")];

/// `of_a_fault` is lower where the config waives seccomp.
pub fn check(report: &mut Report, home: &Home, of_a_fault: Level) {
    if attempt(home, "nothing").and_then(|status| status.code()) != Some(GOT_THROUGH) {
        let detail = "the broker cannot be confined here. Use a kernel with seccomp, or see `allow_missing_seccomp`";
        return report.add("sandbox", of_a_fault, detail);
    }
    for (word, deed) in ATTEMPTS {
        let status = attempt(home, word);
        if let Some(signal) = status.and_then(|status| status.signal()) {
            report.ok("sandbox", format!("a confined child tried to {deed}, and was killed (signal {signal})"));
        } else if status.and_then(|status| status.code()) == Some(REFUSED) {
            report.ok("sandbox", format!("a confined child tried to {deed}, and was refused"));
        } else {
            let detail = format!("a confined child was able to {deed}. Do not use this system with real keys");
            report.add("sandbox", of_a_fault, detail);
        }
    }
}

/// Nothing else needs it, so its absence is no fault.
pub fn check_confining(report: &mut Report) {
    match sandbox::command::check_kernel() {
        Ok(kernel) if kernel.guards_socket_paths => report.ok("confine", "`exec --confine` is available"),
        Ok(_) => {
            report.ok("confine", "`exec --confine` is available. Before Linux 7.1 its command has no Unix sockets")
        }
        Err(missing) => report.warn("confine", format!("`exec --confine` is not available: {missing}")),
    }
}

fn attempt(home: &Home, word: &str) -> Option<ExitStatus> {
    let mut child = Command::new(std::env::current_exe().ok()?);
    child.args(["__probe", "broker", word]).arg(home.dir()).stderr(Stdio::null()).status().ok()
}
