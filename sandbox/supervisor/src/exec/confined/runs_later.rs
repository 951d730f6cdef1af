//! Keeping the guard of the files that run later at work, and reporting what it finds.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use plan::runs_later::{Finding, Guard, Outcome};
use protocol::sandbox_call::SandboxEvent;
use protocol::text::visible;
use sandbox::command::Namespaces;
use sandbox::view::View;

use crate::exec::run_log::RunLog;
use crate::output::{tell, warn};

const MOST_LINES: usize = 40;
const BETWEEN_LOOKS: Duration = Duration::from_secs(3);

/// The guard's end of the view's events.
#[derive(Clone)]
pub struct Changes {
    /// Takes a path that has changed in the view, or `None` if anything may have.
    pub sender: Sender<Option<PathBuf>>,
    /// The paths for which a row in the log is enough when they are covered again.
    pub replaced_in_passing: Vec<PathBuf>,
}

pub struct GuardAtWork {
    pub changes: Changes,
    /// A thread of its own, since it may wait for git's lock while other events need an answer at once.
    thread: JoinHandle<Reporter>,
}

struct Reporter {
    guard: Guard,
    log: RunLog,
    /// For the end, since a line would garble the screen of a running agent.
    untold: Vec<Finding>,
}

impl GuardAtWork {
    /// Call it once the view is built, and before the command starts.
    pub fn start(guard: Guard, view: &View, namespaces: Option<Arc<Namespaces>>, log: RunLog) -> Result<Self> {
        let mut reporter = Reporter { guard, log, untold: Vec::new() };
        if reporter.record() {
            reporter
                .tell("an earlier run was killed before its end. It left files that can run code outside the sandbox:");
        }
        let directories = reporter.guard.start(view)?;
        if let Some(namespaces) = &namespaces {
            directories.iter().try_for_each(|directory| namespaces.watch(directory))?;
        }
        let (sender, received) = mpsc::channel();
        let changes = Changes { sender, replaced_in_passing: reporter.guard.replaced_in_passing(view) };
        Ok(Self {
            changes,
            thread: std::thread::Builder::new().spawn(move || reporter.follow(&received, namespaces.as_deref()))?,
        })
    }

    /// Call it once nothing inside can write any more, and no other sender of changes is left.
    pub fn finish(self) {
        drop(self.changes);
        let mut reporter = self.thread.join().expect("a panic ends the process");
        reporter.guard.finish();
        if reporter.record() {
            reporter.tell("the command changed what can run code outside the sandbox:");
        }
    }
}

impl Reporter {
    fn follow(mut self, changes: &Receiver<Option<PathBuf>>, namespaces: Option<&Namespaces>) -> Self {
        let mut last_look = Instant::now();
        loop {
            let first = changes.recv_timeout(BETWEEN_LOOKS.saturating_sub(last_look.elapsed()));
            if first == Err(RecvTimeoutError::Disconnected) {
                return self;
            }
            for path in changes.try_iter().chain(first).collect::<BTreeSet<_>>() {
                if self.guard.follow(path.as_deref())
                    && let Some(Err(error)) = namespaces.map(Namespaces::end_processes)
                {
                    warn(format!("the command cannot be ended: {error:#}"));
                }
            }
            if last_look.elapsed() >= BETWEEN_LOOKS {
                self.guard.look_around();
                last_look = Instant::now();
            }
            self.queue_rows();
        }
    }

    fn queue_rows(&mut self) {
        for finding in self.guard.take_findings() {
            rows_for(&finding).into_iter().for_each(|row| self.log.record(row));
            if finding.outcome == Outcome::InForceUntilTheEnd {
                warn(format!("{} {}", finding.path.display(), finding.explanation()));
            } else if finding.needs_attention() {
                self.untold.push(finding);
            }
        }
    }

    /// Waits until the findings are in the log. Returns whether there is anything to tell.
    fn record(&mut self) -> bool {
        self.queue_rows();
        if !self.untold.is_empty() {
            self.log.flush();
        }
        self.guard.close_finished_jobs();
        !self.untold.is_empty()
    }

    fn tell(&mut self, heading: &str) {
        let mut findings = std::mem::take(&mut self.untold);
        // What is still in force must not be among the lines that are cut.
        findings.sort_by_key(|finding| (!matches!(finding.outcome, Outcome::StillActive(_)), finding.path.clone()));
        warn(heading);
        for finding in findings.iter().take(MOST_LINES) {
            tell(format!("  {}", visible(&format!("{} {}", finding.path.display(), finding.explanation()))));
        }
        if findings.len() > MOST_LINES {
            tell(format!("  and {} more, which `mcp-warden audit` lists", findings.len() - MOST_LINES));
        }
    }
}

fn rows_for(finding: &Finding) -> Vec<SandboxEvent> {
    let (path, how) = (finding.path.to_string_lossy().into_owned(), finding.explanation());
    match &finding.outcome {
        Outcome::SettingPassedOn(setting) => vec![SandboxEvent::SettingPassedOn { path, setting: setting.clone() }],
        Outcome::SettingsDropped(settings) => {
            let row = |setting: &String| SandboxEvent::SettingDropped { path: path.clone(), setting: setting.clone() };
            settings.iter().map(row).collect()
        }
        Outcome::SetAside { .. }
        | Outcome::LinkRemoved { .. }
        | Outcome::Stripped { .. }
        | Outcome::ApprovalsRemoved(_)
        | Outcome::HooksKeptApart(_)
        | Outcome::Restored
        | Outcome::Closed => {
            vec![SandboxEvent::MadeInert { path, how }]
        }
        _ => vec![SandboxEvent::Changed { path, how }],
    }
}
