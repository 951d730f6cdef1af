//! Saying once a run what became of each host: in the log, and for a refusal on standard error and in `status` too.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Mutex;

use protocol::failure::Failure;
use protocol::sandbox_call::{Destination, SandboxEvent};
use protocol::text::visible;

use crate::exec::run_log::{MOST_ROWS_OF_A_KIND, RunLog};
use crate::output::warn;
use crate::sandbox_status::RefusedHost;

/// A port scan must not fill the terminal. The log has the rest.
const MOST_NAMED: usize = 200;
const MOST_FAILURES_NAMED: usize = 16;

pub struct Outcomes {
    log: RunLog,
    connected: Seen,
    refused: Seen,
    named: Mutex<Vec<RefusedHost>>,
    failed_at_proxy: Seen,
}

#[derive(Default)]
struct Seen(Mutex<HashSet<String>>);

impl Outcomes {
    pub(super) fn new(log: RunLog) -> Self {
        let (connected, refused, failed_at_proxy) = Default::default();
        Self { log, connected, refused, named: Mutex::default(), failed_at_proxy }
    }

    /// `address` is `None` for a connection through the owner's proxy.
    pub fn connected(&self, to: &Destination, address: Option<IpAddr>) {
        let to = Destination { host: to.host.trim_end_matches('.').to_owned(), port: to.port };
        if self.connected.is_new(to.to_string()) {
            self.log.record(SandboxEvent::Connected { to, address });
        }
    }

    /// The program sees only a connection that closes. One that reads no proxy variable, such as psql, works outside.
    pub fn failed_at_proxy(&self, to: &Destination, error: &anyhow::Error) {
        if self.failed_at_proxy.is_new_among(MOST_FAILURES_NAMED, to.to_string()) {
            warn(format!("cannot reach {to} {error:#}. If the host needs no proxy, add it to NO_PROXY"));
        }
    }

    /// Gives the failure for the program. Few programs show it, so the owner is told too.
    pub(super) fn refuse(&self, to: &Destination, reason: String, flag: Option<String>) -> Failure {
        let fix = flag.as_ref().map(|flag| format!(". To allow it, start `exec` with {flag}")).unwrap_or_default();
        let message = format!("a connection to {to} was refused: {reason}{fix}");
        // By its flag, since a program tries each of localhost's addresses in turn.
        if self.refused.is_new(flag.clone().unwrap_or_else(|| to.to_string())) {
            let refused = RefusedHost { host: visible(&to.to_string()), reason: visible(&reason), flag: flag.clone() };
            self.log.record(SandboxEvent::ConnectionRefused { to: to.clone(), reason, flag });
            self.name(refused, &message);
        }
        Failure::refused(message)
    }

    fn name(&self, refused: RefusedHost, message: &str) {
        let mut named = self.named.lock().expect("a panic ends the process");
        if named.len() == MOST_NAMED {
            return;
        }
        named.push(refused);
        let is_last = named.len() == MOST_NAMED;
        // Writing can block, and `status` needs the list.
        drop(named);
        warn(message);
        if is_last {
            warn("further refused connections are only in `mcp-warden audit`");
        }
    }

    pub fn refused(&self) -> Vec<RefusedHost> {
        self.named.lock().expect("a panic ends the process").clone()
    }
}

impl Seen {
    /// It takes one more than the log has rows for, so that the log can say that it has reached its limit.
    fn is_new(&self, host: String) -> bool {
        self.is_new_among(MOST_ROWS_OF_A_KIND + 1, host)
    }

    fn is_new_among(&self, most: usize, host: String) -> bool {
        let mut seen = self.0.lock().expect("a panic ends the process");
        seen.len() < most && seen.insert(host)
    }
}
