//! Following the files that hold keys while the command runs, on a thread of its own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use plan::key_files::KeyFiles;
use protocol::sandbox_call::SandboxEvent;
use protocol::text::visible;
use sandbox::command::Namespaces;
use sandbox::view::{Bind, Event};

use crate::exec::run_log::RunLog;
use crate::output::warn;

/// For so long after a change, the vault keeps the secrets that it has read for the comparison.
const UNTIL_REST: Duration = Duration::from_secs(5);

pub struct KeyFollower {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

struct Shared {
    key_files: Arc<KeyFiles>,
    namespaces: Arc<Namespaces>,
    log: RunLog,
    has_ended: AtomicBool,
}

impl KeyFollower {
    /// Call it once the view is built. It follows the view's events that are sent to it, until the sender is dropped.
    pub fn start(key_files: Arc<KeyFiles>, namespaces: Arc<Namespaces>, log: RunLog) -> Result<(Self, Sender<Event>)> {
        for directory in &key_files.watched {
            // A directory that is gone, or that another cover hides, has nothing to cover.
            let _ = namespaces.watch(directory);
        }
        let shared = Arc::new(Shared { key_files, namespaces, log, has_ended: AtomicBool::new(false) });
        let (sender, events) = mpsc::channel();
        let following = shared.clone();
        let thread = std::thread::Builder::new().spawn(move || following.follow(&events))?;
        Ok((Self { shared, thread }, sender))
    }

    /// Call it before the command's processes are ended. What fails from then on does no harm.
    pub fn stop(&self) {
        self.shared.has_ended.store(true, Ordering::Relaxed);
    }

    /// Waits for the sender to be dropped. The vault cannot finish before this.
    pub fn join(self) {
        let _ = self.thread.join();
        self.shared.key_files.rest();
    }
}

impl Shared {
    fn follow(&self, events: &Receiver<Event>) {
        loop {
            let first = match events.recv_timeout(UNTIL_REST) {
                Err(RecvTimeoutError::Timeout) => {
                    self.key_files.rest();
                    events.recv().ok()
                }
                received => received.ok(),
            };
            let Some(first) = first.filter(|_| !self.has_ended.load(Ordering::Relaxed)) else { return };
            let mut paths: BTreeSet<PathBuf> = BTreeSet::new();
            for event in [first].into_iter().chain(events.try_iter()) {
                match event {
                    Event::CoveredAgain(path) | Event::Changed(path) => drop(paths.insert(path)),
                    Event::Overflow => paths.extend(self.key_files.changed_since_start()),
                    Event::NotCovered(..) => {}
                }
            }
            self.apply(self.key_files.follow(&paths));
        }
    }

    fn apply(&self, covers: Result<Vec<Bind>>) {
        if let Err(error) = covers.and_then(|covers| self.cover(&covers))
            && !self.has_ended.load(Ordering::Relaxed)
        {
            warn(format!("a file that may hold a key cannot be covered, so the command is ended: {error:#}"));
            let _ = self.namespaces.end_processes();
        }
    }

    fn cover(&self, covers: &[Bind]) -> Result<()> {
        if covers.is_empty() {
            return Ok(());
        }
        for cover in covers {
            self.namespaces.cover(cover.clone())?;
        }
        let warnings = self.key_files.settle(covers)?;
        // An editor's temporary file is gone by now.
        for target in covers.iter().map(|cover| &cover.target).filter(|target| target.exists()) {
            let path = target.to_string_lossy().into_owned();
            self.log.record(SandboxEvent::CoveredAgain { path: path.clone() });
            warn(format!("{} now holds a key, and is covered. Until now the command could read it", visible(&path)));
        }
        warnings.iter().for_each(warn);
        Ok(())
    }
}
