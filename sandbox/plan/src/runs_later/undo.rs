//! Deciding about each guarded file that differs from the baseline, and making it inert unless it is harmless.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sandbox::writable::resolve;

use super::agent_settings::{Approval, Change, Digests};
use super::baseline::{Baseline, content_for};
use super::commits::Trusted;
use super::content::Content;
use super::finding::{Finding, Outcome};
use super::git_settings::{SettingsFilter, names};
use super::inert::{self, SetAside};
use super::scope::is_in;
use super::survey::{Inspector, Role};
use crate::git::repository::named_git_directory;
use crate::git::settings::{self, Settings};
use crate::index::LONGEST_PATH;
use crate::no_follow::Entry;

pub struct Undo<'a> {
    baseline: &'a Baseline,
    filter: &'a SettingsFilter,
    pub trusted: Trusted<'a>,
    /// The directories that have come to their paths since the start. A file in one is new there, whatever its time.
    pub arrived: HashSet<PathBuf>,
    pub findings: Vec<Finding>,
    /// What was taken out of agents' settings.
    pub approvals: Vec<Approval>,
}

impl Inspector for Undo<'_> {
    fn inspect(&mut self, path: &Path, role: Role) -> bool {
        let Some(content) = content_for(path, role) else { return true };
        let recorded = self.baseline.recorded(path);
        if recorded.is_some_and(|recorded| recorded.digest == content.digest()) {
            return true;
        }
        if is_in(path, &self.baseline.covered) {
            let is_news = role != Role::GitConfig && !self.trusted.has(path, &content);
            self.findings.extend(is_news.then(|| Outcome::ChangedOutside.at(path)));
            return false;
        }
        if self.may_stay(path, role, &content) {
            return false;
        }
        let outcome = match content.bytes() {
            Some(config) if role == Role::GitConfig => self.strip(path, config, &content),
            _ => self.set_aside(path).map(Some),
        };
        let outcome = outcome.unwrap_or_else(|error| Some(Outcome::StillActive(format!("{error:#}"))));
        self.findings.extend(outcome.map(|outcome| outcome.at(path)));
        true
    }

    fn enter(&mut self, directory: &Path) {
        let is_closed = directory.symlink_metadata().is_ok_and(|it| it.is_dir() && it.mode() & 0o500 != 0o500);
        if is_closed {
            self.open_up(directory);
        }
    }
}

impl<'a> Undo<'a> {
    pub fn new(baseline: &'a Baseline, filter: &'a SettingsFilter) -> Self {
        let (arrived, findings, approvals) = Default::default();
        Self { baseline, filter, trusted: Trusted::of(baseline), arrived, findings, approvals }
    }

    /// Whether the end of the run would set aside the code that is at `path` now. It changes nothing.
    pub fn would_set_aside(&mut self, path: &Path) -> bool {
        let Some(content) = Content::at(path) else { return false };
        self.baseline.recorded(path).is_none_or(|recorded| recorded.digest != content.digest())
            && self.change_of_settings(path, &content).is_none_or(|(_, change)| change == Change::Other)
            && !self.trusted.has(path, &content)
    }

    /// Deals with a directory that the command has kept from being searched. Returns whether it is open now.
    pub fn open_up(&mut self, directory: &Path) -> bool {
        let Ok(status) = directory.symlink_metadata() else { return false };
        let is_ours = status.uid() == nix::unistd::geteuid().as_raw() && self.baseline.scope.can_write(directory);
        if !is_ours || !self.baseline.was_touched(directory) {
            return false;
        }
        // git needs no right to list a directory, and takes longer paths than the index does.
        let is_too_deep = directory.as_os_str().len() > LONGEST_PATH;
        let (mode, done) = if is_too_deep { (0, Outcome::Closed) } else { (status.mode() | 0o700, Outcome::OpenedUp) };
        let outcome = match Entry::at(directory).and_then(|entry| entry.set_mode(mode)) {
            Ok(()) if mode != status.mode() => done,
            Ok(()) => Outcome::StillActive("it cannot be searched".to_owned()),
            Err(error) => Outcome::StillActive(format!("it cannot be searched: {error}")),
        };
        let is_open = outcome == Outcome::OpenedUp;
        self.findings.push(outcome.at(directory));
        is_open
    }

    /// Reports the project's own guarded files that are gone, unless git removed them.
    pub fn note_removed(&mut self, own: impl Iterator<Item = &'a Path>) {
        for path in own.filter(|path| path.symlink_metadata().is_err() && !is_in(path, &self.baseline.covered)) {
            let is_reported = self.findings.iter().any(|finding| finding.path == path);
            let Some(original) = self.baseline.originals.get(path).filter(|_| !is_reported) else { continue };
            // A run that started after the change has no original to put back.
            let by_another_run = Entry::at(path).and_then(|entry| entry.with_ending(inert::ENDING));
            if by_another_run.is_ok_and(|aside| self.baseline.was_touched(aside.path())) {
                self.restore(path, original);
            } else if !(self.trusted.has(path, original) && self.trusted.lacks(path)) {
                self.findings.push(Outcome::Removed.at(path));
            }
        }
    }

    pub fn restore(&mut self, path: &Path, original: &Content) {
        let is_restored = Entry::at(path).and_then(|entry| original.create_at(&entry)).is_ok();
        self.findings.push(if is_restored { Outcome::Restored } else { Outcome::Removed }.at(path));
    }

    fn may_stay(&mut self, path: &Path, role: Role, content: &Content) -> bool {
        let scope = &self.baseline.scope;
        let is_harmless = match role {
            Role::Reported => {
                if !Content::at(path).is_some_and(|content| self.trusted.has(path, &content)) {
                    self.findings.push(Outcome::Changed.at(path));
                }
                true
            }
            Role::NewlyNamed => {
                let is_new_here =
                    self.baseline.was_touched(path) || path.ancestors().any(|it| self.arrived.contains(it));
                self.baseline.recorded(path).is_none() && !is_new_here
            }
            Role::KeyLink => is_in(&resolve(path).real, &scope.trees) || is_in(&resolve(path).real, &scope.top),
            // The survey goes on to the directory that it names.
            Role::GitPointer if path.ends_with("commondir") => {
                let is_of_a_worktree = path.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"));
                return is_of_a_worktree && content.bytes() == Some(b"../..\n");
            }
            Role::GitPointer => {
                let is_known = |real: &Path| scope.can_write(real) && is_in(real, &self.baseline.git_directories);
                let is_surveyed = |real: &Path| is_in(real, &scope.trees) || is_known(real);
                return named_git_directory(path).is_some_and(|named| is_surveyed(&resolve(&named).real));
            }
            Role::Code | Role::GitConfig => false,
        };
        if is_harmless || self.trusted.has(path, content) {
            return true;
        }
        let outcome = match self.change_of_settings(path, content) {
            Some((_, Change::Harmless)) => return true,
            Some((_, Change::Trust)) => Outcome::TrustChanged,
            Some((before, Change::Approvals)) => {
                let Ok(removed) = before.remove_new_approvals(path) else { return false };
                let outcome = Outcome::ApprovalsRemoved(removed.len());
                self.approvals.extend(removed);
                outcome
            }
            Some((_, Change::Other)) | None => return false,
        };
        self.findings.push(outcome.at(path));
        true
    }

    /// For an agent's settings: what they were at the start, and how they have changed.
    fn change_of_settings(&self, path: &Path, content: &Content) -> Option<(Digests, Change)> {
        let before = self.baseline.recorded(path).map_or(Some(Digests::of_no_file()), |it| it.of_an_agent.clone())?;
        let change = before.change_to(&Digests::of(path, content.bytes()?)?);
        Some((before, change))
    }

    fn set_aside(&self, path: &Path) -> Result<Outcome> {
        let entry = Entry::at(path)?;
        let restore = || self.baseline.originals.get(path).is_some_and(|original| original.create_at(&entry).is_ok());
        // Under any name, a link among an agent's skills or plugins would still lead to them.
        if let Ok(led_to) = path.read_link() {
            entry.open_up_directory().and_then(|()| entry.remove())?;
            return Ok(Outcome::LinkRemoved { led_to, is_restored: restore() });
        }
        let SetAside { to, was_executable } = inert::set_aside(&entry)?;
        Ok(Outcome::SetAside { to, was_executable, is_restored: restore() })
    }

    /// Leaves a git config with what it had at the start, and the harmless changes. `None` if it has no other change.
    fn strip(&self, path: &Path, config: &[u8], content: &Content) -> Result<Option<Outcome>> {
        let recorded = self.baseline.recorded(path);
        let Ok(now) = settings::read(config) else { return self.set_aside(path).map(Some) };
        let original = match self.baseline.originals.get(path).and_then(Content::bytes) {
            Some(original) => original.to_vec(),
            None => {
                let mut unchanged: Settings = now.clone();
                unchanged.retain(|key, values| recorded.is_some_and(|recorded| recorded.had_setting(key, values)));
                settings::edit(b"", &unchanged)?
            }
        };
        let changes = settings::changes(&settings::read(&original).unwrap_or_default(), &now);
        let was_set = |key: &_| recorded.is_some_and(|recorded| recorded.had_key(key));
        let is_new_repository = recorded.is_none() && path.ends_with("config");
        let (harmless, others) = self.filter.split(path, changes, is_new_repository, &was_set);
        if others.is_empty() && settings::has_only_plain_new_lines(config, &original) {
            return Ok(None);
        }

        let entry = Entry::at(path)?;
        let whole = inert::set_aside(&entry)?.to;
        let mode = if let Content::File { mode, .. } = content { mode & 0o666 } else { 0o600 };
        entry.create(&settings::edit(&original, &harmless).unwrap_or(original), mode)?;
        Ok(Some(Outcome::Stripped { settings: names(&others), whole }))
    }
}
