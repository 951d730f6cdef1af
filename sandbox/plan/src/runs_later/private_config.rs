//! A repository's config while a command runs: the command has a copy, and only its harmless changes reach the real file.
//!
//! git replaces its config by a rename, which a mount refuses. But git follows a link first. So a link is mounted over
//! the real file, and leads to the copy in a directory of the run's own.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::content::LARGEST_FILE;
use super::finding::{Finding, Outcome};
use super::git_settings::{SettingsFilter, names};
use crate::git::settings::{self, Key, Settings};
use crate::keys;
use crate::no_follow::Entry;

/// git holds a lock for a moment only.
const TRIES_TO_LOCK: u32 = 25;
const PAUSE: Duration = Duration::from_millis(10);

pub struct PrivateConfig {
    pub real_file: PathBuf,
    /// Its path outside.
    pub copy: PathBuf,
    /// The real file as it was last seen, and the same without its keys. The command's changes count from the latter.
    real: Vec<u8>,
    shown: Vec<u8>,
    /// The keys that the owner has set, which the command may not take for new.
    of_the_owner: BTreeSet<Key>,
    passed_on: BTreeSet<Key>,
    dropped: Settings,
    changed_outside: Settings,
}

/// git's own lock on a file: another file beside it, which only one process can create.
struct Lock(Entry);

impl PrivateConfig {
    /// Makes the `copy`.
    pub fn new(real_file: &Path, copy: PathBuf, filter: &SettingsFilter) -> Result<Self> {
        let real = read(real_file)?;
        let shown = without_keys(real_file, &real, filter)?;
        Entry::at(&copy)?.create(&shown, 0o600)?;
        Ok(Self {
            real_file: real_file.to_owned(),
            copy,
            of_the_owner: settings::read(&shown).unwrap_or_default().into_keys().collect(),
            real,
            shown,
            passed_on: BTreeSet::new(),
            dropped: Settings::new(),
            changed_outside: Settings::new(),
        })
    }

    pub fn holds_keys(&self) -> bool {
        self.real != self.shown
    }

    /// Merges the changes of both sides. After a failure, the next call tries again.
    pub fn merge(&mut self, filter: &SettingsFilter, findings: &mut Vec<Finding>) -> Result<()> {
        // It makes the owner's git obey `config.worktree`, which the command can write until it ends.
        self.merge_all_but(|key| key.section == "extensions" && key.name == "worktreeconfig", filter, findings)
    }

    fn merge_all_but(
        &mut self,
        waits: fn(&Key) -> bool,
        filter: &SettingsFilter,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        // The command could keep the copy locked, and that must not hide what happened to the real file.
        let real = read(&self.real_file)?;
        if real != self.real {
            self.note_outside_changes(&real, filter);
            self.take_in(real, filter)?;
        }
        let (mut harmless, others) =
            filter.split(&self.real_file, self.commands_changes()?, false, &|key| self.of_the_owner.contains(key));
        self.dropped = others;
        harmless.retain(|key, _| !waits(key));
        if harmless.is_empty() {
            return Ok(());
        }
        self.pass_on(&harmless)?;
        for key in harmless.into_keys().filter(|key| self.passed_on.insert(key.clone())) {
            findings.push(Outcome::SettingPassedOn(key.to_string()).at(&self.real_file));
        }
        Ok(())
    }

    /// Call it once the command's processes have ended.
    pub fn finish(mut self, filter: &SettingsFilter, findings: &mut Vec<Finding>) {
        // A git that was killed leaves its lock.
        let _ = Entry::at(&self.copy).and_then(|copy| copy.with_ending(".lock")?.remove());
        let is_untouched = read(&self.copy).is_ok_and(|copy| copy == self.shown);
        let failure = self.merge_all_but(|_| false, filter, findings).err().filter(|_| !is_untouched);
        let outcomes = [
            failure.map(|error| Outcome::SettingsLost(format!("{error:#}"))),
            (!self.dropped.is_empty()).then(|| Outcome::SettingsDropped(names(&self.dropped))),
            (!self.changed_outside.is_empty()).then(|| Outcome::SettingsChangedOutside(names(&self.changed_outside))),
        ];
        findings.extend(outcomes.into_iter().flatten().map(|outcome| outcome.at(&self.real_file)));
    }

    fn commands_changes(&self) -> Result<Settings> {
        let copy = read(&self.copy)?;
        if copy == self.shown {
            return Ok(Settings::new());
        }
        Ok(settings::changes(&settings::read(&self.shown)?, &settings::read(&copy).context("in the command's copy")?))
    }

    fn note_outside_changes(&mut self, real: &[u8], filter: &SettingsFilter) {
        let [before, after] = [&self.real[..], real].map(|file| settings::read(file).unwrap_or_default());
        let mut changes = settings::changes(&before, &after);
        changes.retain(|_, values| !values.is_empty());
        let was_set = |key: &Key| before.contains_key(key);
        self.changed_outside.extend(filter.split(&self.real_file, changes, false, &was_set).1);
    }

    /// Shows the owner's changes to the command. Where both have changed a key, the owner's value stands.
    fn take_in(&mut self, real: Vec<u8>, filter: &SettingsFilter) -> Result<()> {
        let shown = without_keys(&self.real_file, &real, filter)?;
        let owners = settings::changes(&settings::read(&self.shown).unwrap_or_default(), &settings::read(&shown)?);
        let copy = Entry::at(&self.copy)?;
        let _lock = Lock::take(&copy)?;
        let mut commands = self.commands_changes()?;
        commands.retain(|key, _| !owners.contains_key(key));
        let new = copy.with_ending(".new")?;
        let _ = new.remove();
        new.create(&settings::edit(&shown, &commands)?, 0o600)?;
        new.rename(&copy)?;
        self.of_the_owner.extend(owners.into_keys());
        (self.real, self.shown) = (real, shown);
        Ok(())
    }

    /// Writes in place. A rename would drop the mount, and so let the command uncover the real file whenever it likes.
    fn pass_on(&mut self, harmless: &Settings) -> Result<()> {
        let (real, shown) = (settings::edit(&self.real, harmless)?, settings::edit(&self.shown, harmless)?);
        anyhow::ensure!(real.len() as u64 <= LARGEST_FILE / 2, "it would become too large");
        let entry = Entry::at(&self.real_file)?;
        let _lock = Lock::take(&entry)?;
        anyhow::ensure!(entry.read(LARGEST_FILE)? == self.real, "another program changed it at the same moment");
        entry.overwrite(&real).inspect_err(|_| drop(entry.overwrite(&self.real)))?;
        (self.real, self.shown) = (real, shown);
        Ok(())
    }
}

impl Lock {
    fn take(file: &Entry) -> Result<Self> {
        let lock = file.with_ending(".lock")?;
        for _ in 0..TRIES_TO_LOCK {
            match lock.create(b"", 0o600) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => std::thread::sleep(PAUSE),
                created => return Ok(created.map(|()| Self(lock))?),
            }
        }
        bail!("{} is in the way. If no git is running, remove it", lock.path().display())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.remove();
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    Entry::at(file)
        .and_then(|entry| entry.read(LARGEST_FILE))
        .with_context(|| format!("cannot read {}", file.display()))
}

fn without_keys(file: &Path, contents: &[u8], filter: &SettingsFilter) -> Result<Vec<u8>> {
    Ok(match filter.replacer.without_keys(file, contents)? {
        keys::Outcome::Unchanged => contents.to_vec(),
        keys::Outcome::Copy(copy) => copy,
        keys::Outcome::Absent => Vec::new(),
    })
}
