//! The steps of one run, in their order.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use sandbox::view::{Bind, Mount, View};

use super::agent_settings::add_approvals;
use super::baseline::{Baseline, Recorder, Stored};
use super::commits::Remembered;
use super::content::Content;
use super::covers::Covers;
use super::finding::{Finding, Outcome};
use super::git_settings::SettingsFilter;
use super::listing::Listing;
use super::lookout::Lookout;
use super::private_config::PrivateConfig;
use super::private_hooks::PrivateHooks;
use super::scope::{Scope, is_in};
use super::survey::{Found, Inspector, Role, survey};
use super::undo::Undo;
use super::worktrees;
use crate::index::Index;
use crate::keys::Replacer;
use crate::no_follow::Entry;
use crate::run_directory::RUN_DIRECTORY_INSIDE;

/// In the run's directory: the copies of git's config, which the command can write. The rest are sources of covers.
const CONFIGS: &str = "git-config";
const SOURCES: &str = "git-covers";
/// A command that plants the same file again and again must not fill the project with what is set aside.
const MOST_UNDONE_AT_ONCE: usize = 16;

/// Where a run takes place.
#[derive(Clone)]
pub(crate) struct Site {
    pub scope: Scope,
    /// That of the repository that the project is in.
    pub git_directory: Option<PathBuf>,
    pub project_directory: PathBuf,
    /// The command's private directories, each with where it is kept. `None` where nothing can be covered.
    pub private: Option<BTreeMap<PathBuf, PathBuf>>,
    /// Where the settings of a Claude Code in the private home are kept.
    pub private_settings: Option<PathBuf>,
}

pub struct Guard {
    site: Site,
    index: Index,
    filter: SettingsFilter,
    baseline: Baseline,
    /// The project's own guarded files, as opposed to those of repositories inside it.
    own_files: Vec<PathBuf>,
    /// The repository's `HEAD` and config, which are put back if they are removed.
    essentials: Vec<(PathBuf, Content)>,
    known_worktrees: Vec<PathBuf>,
    covers: Covers,
    configs: Vec<PrivateConfig>,
    hooks: Vec<PrivateHooks>,
    undone_at_once: usize,
    has_ended_command: bool,
    lookout: Lookout,
    /// What is not on record yet.
    findings: Vec<Finding>,
    /// The stored baselines whose job is done once `findings` are on record.
    done: Vec<Stored>,
    stored: Option<Stored>,
}

impl Site {
    /// For `--dry-run`: each kind of guard, with its paths.
    pub fn describe(&self, index: &Index) -> [(&'static str, Vec<PathBuf>); 3] {
        let mut baseline = Baseline::new(self.scope.clone());
        let (_, covers) = self.record(&mut baseline, index, &[], &mut Remembered::load(&self.project_directory));
        let private = [covers.configs, covers.hooks].concat();
        let places = self.scope.places().into_iter().map(|place| Path::new("**").join(place));
        let mut others: Vec<PathBuf> = places.chain(["**/.git".into()]).collect();
        others
            .extend(baseline.originals.into_keys().filter(|it| !is_in(it, &private) && !is_in(it, &covers.read_only)));
        [
            ("Private copies, since they run code outside", private),
            ("Read-only, since they run code outside", covers.read_only),
            ("Undone or reported at the end, if they change", others),
        ]
    }

    fn record(
        &self,
        baseline: &mut Baseline,
        index: &Index,
        running: &[Baseline],
        remembered: &mut Remembered,
    ) -> (Found, Covers) {
        let mut recorder = Recorder { baseline, running, doubted: Vec::new() };
        let found = survey(&self.scope, &Listing::of(index, &self.scope), &mut recorder);
        let covers = match self.private {
            Some(_) => {
                Covers::choose(&self.scope, self.git_directory.as_deref(), &found, &recorder.doubted, remembered)
            }
            None => Covers::default(),
        };
        (found, covers)
    }
}

impl Guard {
    /// Finishes the job of any run that was killed, and records the baseline.
    pub(crate) fn new(site: Site, index: &mut Index, replacer: Arc<Replacer>) -> Result<Self> {
        let filter = SettingsFilter { scope: site.scope.clone(), replacer };
        let _lock = Baseline::lock_all(&site.project_directory)?;
        let mut remembered = Remembered::load(&site.project_directory);
        let (mut findings, mut done, mut running) = (Vec::new(), Vec::new(), Vec::new());
        for (baseline, abandoned) in Baseline::all_stored(&site.project_directory) {
            let Some(stored) = abandoned else {
                running.push(baseline);
                continue;
            };
            let filter = SettingsFilter { scope: baseline.scope.clone(), ..filter.clone() };
            let mut undo = Undo::new(&baseline, &filter);
            let found = undo_all(&mut undo, &baseline, &mut Index::open(&baseline.scope.trees, None));
            remembered.note_end(&baseline, &found.git_directories);
            findings.append(&mut undo.findings);
            done.push(stored);
            index.refresh();
        }

        if let Some(git_directory) = site.git_directory.as_ref().filter(|_| site.private.is_some()) {
            // Only what exists can be covered.
            let _ = fs::create_dir(git_directory.join("hooks"));
        }
        let mut baseline = Baseline::new(site.scope.clone());
        let (found, covers) = site.record(&mut baseline, index, &running, &mut remembered);
        baseline.git_directories = found.git_directories.into_iter().collect();
        remembered.note_start(&mut baseline, running.first());
        remembered.save(&site.project_directory).context("cannot keep a note of the project's commits")?;
        let essentials =
            site.git_directory.iter().flat_map(|directory| ["HEAD", "config"].map(|it| directory.join(it)));
        let known_worktrees = site.git_directory.iter().flat_map(|directory| worktrees::of(directory));
        Ok(Self {
            own_files: found.code.into_iter().collect(),
            essentials: essentials.filter_map(|file| Content::at(&file).map(|content| (file, content))).collect(),
            known_worktrees: known_worktrees.map(|worktree| worktree.dot_git).collect(),
            index: index.clone(),
            site,
            filter,
            baseline,
            covers,
            configs: Vec::new(),
            hooks: Vec::new(),
            undone_at_once: 0,
            has_ended_command: false,
            lookout: Lookout::default(),
            findings,
            done,
            stored: None,
        })
    }

    /// Makes the private copies in `run_directory`, and adds the covers to `view`.
    pub(crate) fn cover(&mut self, view: &mut View, run_directory: &Path) -> Result<()> {
        let (configs, sources) = (run_directory.join(CONFIGS), run_directory.join(SOURCES));
        let configs_inside = Path::new(RUN_DIRECTORY_INSIDE).join(CONFIGS);
        fs::create_dir(&configs).and_then(|()| fs::create_dir(&sources))?;
        view.mounts.push(Mount::Bind(Bind::writable(&configs, &configs_inside)));
        for (number, file) in self.covers.configs.iter().enumerate() {
            let name = format!("config-{number}");
            let config = PrivateConfig::new(file, configs.join(&name), &self.filter);
            self.configs.push(config.with_context(|| format!("cannot make a private copy of {}", file.display()))?);
            std::os::unix::fs::symlink(configs_inside.join(&name), sources.join(&name))?;
            view.cover(Bind::read_only(sources.join(&name), file));
        }
        for (number, directory) in self.covers.hooks.iter().enumerate() {
            let copy = sources.join(format!("hooks-{number}"));
            let hooks = PrivateHooks::new(directory, &copy, &self.filter.replacer);
            let hooks = hooks.with_context(|| format!("cannot make a private copy of {}", directory.display()))?;
            view.cover(if hooks.is_some() {
                Bind::writable(copy, directory)
            } else {
                Bind::read_only(directory, directory)
            });
            self.hooks.extend(hooks);
        }
        self.covers.read_only.iter().for_each(|path| view.cover(Bind::read_only(path, path)));
        self.baseline.covered = [&self.covers.configs[..], &self.covers.hooks, &self.covers.read_only].concat();
        self.show_other_worktrees(view);
        Ok(())
    }

    /// git takes a worktree whose `.git` it cannot see for deleted, and `git gc` would prune its index. A link will do.
    fn show_other_worktrees(&self, view: &mut View) {
        for dot_git in &self.covers.other_worktrees {
            let mounts_above = view.mounts.iter().filter(|mount| dot_git.starts_with(mount.target()));
            let is_private = match mounts_above.max_by_key(|mount| mount.target().as_os_str().len()) {
                Some(Mount::Bind(bind)) => bind.is_writable && bind.source != bind.target,
                Some(Mount::Tmpfs(_)) | None => true,
                Some(_) => false,
            };
            if is_private {
                view.mounts.push(Mount::Link { target: dot_git.clone(), leads_to: "/outside-the-sandbox".into() });
            }
        }
    }

    /// Call it just before the command starts. Returns the directories of the `view` whose changes [`Self::follow`] needs.
    pub fn start(&mut self, view: &View) -> Result<Vec<PathBuf>> {
        // The command cannot change a file with keys either, of which it has a copy.
        for mount in &view.mounts {
            if let Mount::Cover(Bind { source, target, .. }) = mount
                && source != target
                && self.baseline.originals.contains_key(target)
            {
                self.baseline.covered.push(target.clone());
            }
        }
        self.stored = Some(self.baseline.store(&self.site.project_directory)?);
        let copies = (!self.configs.is_empty()).then(|| Path::new(RUN_DIRECTORY_INSIDE).join(CONFIGS));
        Ok(self.covers.git_directories.iter().cloned().chain(copies).collect())
    }

    /// The covered files that the owner's own tools replace in passing, and whose covers hide nothing.
    pub fn replaced_in_passing(&self, view: &View) -> Vec<PathBuf> {
        let is_still_ours = |path: &&PathBuf| view.mounts.contains(&Mount::Cover(Bind::read_only(path, path)));
        let configs = self.configs.iter().filter(|config| !config.holds_keys()).map(|config| &config.real_file);
        self.covers.read_only.iter().filter(is_still_ours).chain(configs).cloned().collect()
    }

    /// Acts on a change to `path` in the view. `None` if anything may have changed.
    /// Returns whether the command must be ended.
    pub fn follow(&mut self, path: Option<&Path>) -> bool {
        let copies = Path::new(RUN_DIRECTORY_INSIDE).join(CONFIGS);
        for config in &mut self.configs {
            let copy = copies.join(config.copy.file_name().unwrap_or_default());
            if path.is_none_or(|path| path == copy || path == config.real_file) {
                // The end tries again, and reports a failure.
                let _ = config.merge(&self.filter, &mut self.findings);
            }
        }
        let mut must_end = false;
        // The owner's editor runs git all the time, and would obey these at once.
        for directory in self.covers.git_directories.clone() {
            for (name, role) in [("commondir", Role::GitPointer), ("config.worktree", Role::GitConfig)] {
                let file = directory.join(name);
                if path.is_none_or(|path| path == file) && !is_in(&file, &self.baseline.covered) {
                    // git never adds one. A command that went on could write it faster than it is set aside.
                    let is_new =
                        self.baseline.recorded(&file).is_none() && (path.is_some() || file.symlink_metadata().is_ok());
                    if role == Role::GitPointer && is_new && !self.has_ended_command {
                        (must_end, self.has_ended_command) = (true, true);
                        self.findings.push(Outcome::CommandEnded.at(&file));
                    }
                    self.undo_at_once(&file, role);
                }
            }
        }
        must_end
    }

    /// Call it now and then while the command runs. It finds the changes that are in force until the end.
    pub fn look_around(&mut self) {
        let mut undo = Undo::new(&self.baseline, &self.filter);
        let changed = self.lookout.newly_changed(&self.baseline, &self.own_files, &mut undo);
        self.findings.extend(changed.iter().map(|file| Outcome::InForceUntilTheEnd.at(file)));
    }

    fn undo_at_once(&mut self, file: &Path, role: Role) {
        let mut undo = Undo::new(&self.baseline, &self.filter);
        undo.inspect(file, role);
        self.undone_at_once += undo.findings.len();
        for finding in undo.findings {
            match finding.outcome {
                _ if self.undone_at_once <= MOST_UNDONE_AT_ONCE => self.findings.push(finding),
                Outcome::SetAside { to: again, .. } | Outcome::Stripped { whole: again, .. } => {
                    let _ = Entry::at(&again).and_then(|entry| entry.remove());
                }
                _ => {}
            }
        }
    }

    /// Call it once nothing of the run can write any more.
    pub fn finish(&mut self) {
        let Some(stored) = self.stored.take() else { return };
        self.configs.drain(..).for_each(|config| config.finish(&self.filter, &mut self.findings));
        let mut undo = Undo::new(&self.baseline, &self.filter);
        for (file, content) in &self.essentials {
            undo.enter(&file.with_file_name(""));
            // Without its `HEAD`, git would go on to look for a repository at the project's top.
            if file.symlink_metadata().is_err() && file.with_file_name("objects").is_dir() {
                undo.restore(file, content);
            }
        }
        // Before the survey, since a hook that was checked out may name further scripts.
        let project_directory = &self.site.project_directory;
        self.findings
            .extend(self.hooks.drain(..).filter_map(|hooks| hooks.finish(&mut undo.trusted, project_directory)));
        let found = undo_all(&mut undo, &self.baseline, &mut self.index);
        undo.note_removed(self.own_files.iter().map(PathBuf::as_path));
        self.findings.append(&mut undo.findings);
        if let Some(settings) = self.site.private_settings.as_ref().filter(|_| !undo.approvals.is_empty()) {
            // If this fails, the agent only asks again.
            let _ = add_approvals(settings, undo.approvals);
        }

        if let Some((git_directory, private)) = self.site.git_directory.as_ref().zip(self.site.private.as_ref()) {
            let added =
                worktrees::of(git_directory).into_iter().filter(|it| !self.known_worktrees.contains(&it.dot_git));
            self.findings.extend(added.filter_map(|worktree| worktree.whereabouts(private)));
        }
        let mut remembered = Remembered::load(project_directory);
        remembered.note_end(&self.baseline, &found.git_directories);
        // If this fails, the next run finds the baseline and tries again.
        if remembered.save(project_directory).is_ok() {
            self.done.push(stored);
        }
    }

    /// What has been found since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    /// Call it once the findings are on record.
    pub fn close_finished_jobs(&mut self) {
        self.done.drain(..).for_each(Stored::remove);
    }
}

fn undo_all(undo: &mut Undo, baseline: &Baseline, index: &mut Index) -> Found {
    let mut tried = BTreeSet::new();
    loop {
        index.refresh();
        let closed = index.unreadable().filter(|directory| tried.insert(directory.to_path_buf()));
        if closed.filter(|directory| undo.open_up(directory)).count() == 0 {
            break;
        }
    }
    let arrived = index.times().filter(|(.., first_seen)| *first_seen > baseline.began);
    undo.arrived = arrived.map(|(directory, ..)| directory.to_owned()).collect();
    let found = survey(&baseline.scope, &Listing::of(index, &baseline.scope), undo);
    let is_new =
        |directory: &&PathBuf| !baseline.git_directories.contains(directory) && directory.join("objects").is_dir();
    undo.findings.extend(found.git_directories.iter().filter(is_new).map(|it| Outcome::NewRepository.at(it)));
    found
}
