//! The files of one run's trees that hold keys, from the search before the start to the end of the run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use protocol::text::all_of;
use sandbox::Grants;
use sandbox::view::{Bind, Mount};
use sandbox::writable::{is_within, resolve};

use super::copies::Copies;
use super::examiner::{Examiner, Found};
use super::git::{Git, GitGuard};
use super::memory::{Candidate, Memory};
use super::reading::{self, is_ours};
use super::search;
use super::shown::shown;
use crate::dry_run::section;
use crate::index::{Index, Time};
use crate::plan::{Isolation, Plan, SandboxOptions};
use places::key_files::is_dotenv;

const TIME_FOR_HISTORY: Duration = Duration::from_secs(1);
const MOST_WATCHED_DIRECTORIES: usize = 32;
const MOST_NAMED_FILES: usize = 5;

pub struct KeyFiles {
    examiner: Examiner,
    index: Index,
    grants: Grants,
    /// `None` in a dry run, which keeps nothing.
    memory_file: Option<PathBuf>,
    /// The directories in which a new file with a key is covered at once.
    pub watched: BTreeSet<PathBuf>,
    /// Live sockets, and directories that cannot be searched.
    hidden: BTreeSet<PathBuf>,
    state: Mutex<State>,
}

struct State {
    memory: Memory,
    copies: Copies,
    guard: GitGuard,
}

impl KeyFiles {
    /// Finds the files and makes their copies. Under Landlock alone, which can cover nothing, it fails if there is one.
    pub fn find(plan: &Plan, options: &SandboxOptions) -> Result<Self> {
        let index = plan.index.clone();
        let git = Git::new(plan)?;
        let chosen = options.read.iter().chain(&options.write).flat_map(|path| path.canonicalize()).collect();
        let memory_file = index.file_beside("keys");
        let state = State {
            memory: Memory::read(memory_file.as_deref()),
            copies: Copies::new(plan.run_directory.path().join("keys"), plan.project_directory.join("changed-copies")),
            guard: GitGuard::new(plan),
        };
        let mut key_files = Self {
            examiner: Examiner { replacer: plan.replacer.clone(), git, chosen },
            grants: plan.grants.clone(),
            memory_file: memory_file.filter(|_| !options.dry_run),
            watched: BTreeSet::new(),
            hidden: index.unreadable().map(Path::to_owned).collect(),
            state: Mutex::new(state),
            index,
        };
        let (named, links) = search::named(&key_files.index);
        let found = key_files.search(&named, &links)?;
        if plan.isolation == Isolation::Landlock {
            key_files.refuse_any(&found)?;
            return Ok(key_files);
        }
        for found in found {
            key_files.state().copies.put(&found.file.path.clone(), found)?;
        }
        for link in &links {
            key_files.copy_linked_file(link)?;
        }
        let is_granted = |socket: &PathBuf| plan.grants.sockets.iter().any(|granted| is_within(socket, granted));
        key_files
            .hidden
            .extend(search::live_sockets(&key_files.index).into_iter().filter(|socket| !is_granted(socket)));
        let mut beside: Vec<&Path> = named.iter().filter_map(|file| file.parent()).collect();
        beside.retain(|directory| !search::is_in_git(directory));
        beside.sort_by_key(|directory| directory.as_os_str().len());
        beside.dedup();
        key_files.watched = beside.into_iter().take(MOST_WATCHED_DIRECTORIES).map(Path::to_owned).collect();
        key_files.watched.insert(std::env::current_dir()?);
        Ok(key_files)
    }

    fn search(&self, named: &[PathBuf], links: &[PathBuf]) -> Result<Vec<Found>> {
        let (rules, variables) = (self.examiner.replacer.rules()?, self.examiner.replacer.variables());
        let now = self.index.refreshed_at();
        let mut state = self.state();
        let memory = &mut state.memory;
        // After the clock was set back, new changes bear times that seem to have been searched.
        if memory.rules != rules || memory.searched > Time::now() {
            (memory.rules, memory.searched) = (rules, Time::default());
        }
        let mut candidates = std::mem::take(&mut memory.holding);
        let since = if memory.variables == variables { memory.searched } else { Time::default() };
        memory.variables = variables;
        candidates.extend(named.iter().filter(|file| search::has_changed(file, since)).cloned().map(Candidate::from));
        let in_trees = links.iter().map(|link| Candidate { path: resolve(link).real, known_as: link.clone() });
        candidates.extend(in_trees.filter(|file| self.is_in_trees(&file.path)));
        candidates.extend(search::changed_files(&self.index, memory.searched));
        // A file that a link has named as a file of keys stays one, since the command can remove the link.
        let linked: Vec<PathBuf> =
            candidates.iter().filter(|it| it.path != it.known_as).map(|it| it.path.clone()).collect();
        candidates
            .retain(|file| file.path != file.known_as || !linked.contains(&file.path) || named.contains(&file.path));

        // The next run may not name these.
        memory.holding = candidates.iter().filter(|file| self.examiner.chosen.contains(&file.path)).cloned().collect();
        memory
            .holding
            .extend(self.examiner.chosen.iter().filter(|path| self.is_in_trees(path)).cloned().map(Candidate::from));
        let mut found = self.examiner.examine(candidates)?;
        found.extend(self.examiner.examine(search::hard_links(&self.index, found.iter().map(|found| &found.file)))?);
        found.sort_by_key(|found| (found.file.path.clone(), std::cmp::Reverse(found.keys.len())));
        found.dedup_by(|later, first| later.file.path == first.file.path);
        memory.holding.extend(found.iter().map(|found| found.file.clone()));
        let earlier = std::mem::replace(&mut memory.searched, now);
        memory.write(self.memory_file.as_deref());
        state.guard.history_checked = earlier;
        Ok(found)
    }

    fn refuse_any(&self, found: &[Found]) -> Result<()> {
        const WAY_ON: &str = "--confine=landlock can hide nothing in the project";
        if let Some(directory) = self.hidden.iter().find(|directory| is_ours(directory)) {
            bail!("{} cannot be searched for keys, and {WAY_ON}. Make it readable, or remove it", shown(directory));
        }
        if !found.is_empty() {
            bail!(
                "the command could read a key in {}, since {WAY_ON}. Move the keys into the store with `mcp-warden import`, \
                 or use --confine, which covers such files. To let the command read a file, name it with --allow-read",
                listed(found.iter().map(|found| &found.file.path))
            );
        }
        Ok(())
    }

    /// A dotenv link to a dotenv file outside the view would lead nowhere, so the link itself is covered with the copy.
    /// A link to any other file gets nothing, since a command could have made the link.
    fn copy_linked_file(&self, link: &Path) -> Result<()> {
        let real = resolve(link).real;
        if !is_dotenv(link) || !is_dotenv(&real) || self.grants.can_read(&real) {
            return Ok(());
        }
        match self.as_it_is_now(Candidate { path: real, known_as: link.to_owned() })? {
            Some(found) => self.state().copies.put(link, found).map(drop),
            None => Ok(()),
        }
    }

    /// The copy of a file that is covered whether or not it holds a key.
    fn as_it_is_now(&self, file: Candidate) -> Result<Option<Found>> {
        // Read first, so that a key that is saved between the two is found and never passed on.
        let Ok(Some((before, mode))) = reading::read(&file.path, true) else { return Ok(None) };
        if let Some(found) = self.examiner.examine([file.clone()])?.pop() {
            return Ok(Some(found));
        }
        let is_same = matches!(reading::read(&file.path, true), Ok(Some((after, _))) if after == before);
        Ok(is_same.then(|| Found { file, copy: before.to_vec(), mode, keys: Vec::new(), is_certain: false }))
    }

    /// The files of which the command has copies without their keys.
    pub fn covered(&self) -> Vec<PathBuf> {
        self.state().copies.all.keys().cloned().collect()
    }

    /// For a dry run.
    pub fn describe(&self) -> String {
        let state = self.state();
        let lines = |paths: Vec<&PathBuf>| paths.into_iter().map(|path| path.to_string_lossy().into_owned()).collect();
        section("Covered, since they hold keys", lines(state.copies.all.keys().collect()))
            + &section("Covered, since they are sockets or cannot be searched", lines(self.hidden.iter().collect()))
    }

    /// Adds the covers to the plan's view, and git's settings to its environment. Call it after all other covers are in.
    pub fn cover(&self, plan: &mut Plan) -> Result<Vec<String>> {
        let mut state = self.state();
        // git's config has a cover of another kind, which has no keys either.
        let has_cover =
            |path: &Path| plan.view.mounts.iter().any(|it| matches!(it, Mount::Cover(_)) && it.target() == path);
        state.copies.all.retain(|target, _| !search::is_in_git(target) || !has_cover(target));
        for (target, copy) in &state.copies.all {
            plan.view.cover(self.bind(&copy.source, target));
        }
        let mut warnings = Vec::new();
        for path in &self.hidden {
            let nothing = plan.run_directory.write("empty/file", b"")?;
            if !path.is_dir() {
                plan.view.cover(Bind::read_only(nothing, path));
                continue;
            }
            std::fs::create_dir_all(nothing.with_file_name("directory"))?;
            plan.view.cover(Bind::read_only(nothing.with_file_name("directory"), path));
            if is_ours(path) {
                warnings.push(format!("{} cannot be searched for keys, so the command finds it empty", shown(path)));
            }
        }
        let targets: Vec<PathBuf> = state.copies.all.keys().cloned().collect();
        warnings.extend(self.keep_out_of_git(&mut state, &targets)?);
        state.guard.configure(&mut plan.environment)?;
        Ok(warnings)
    }

    /// Follows changes to `paths` while the command runs. A covered file's copy is brought up to date. Returns further covers.
    ///
    /// The command's own new files must stay usable, and nothing tells who wrote a file. So a new file is covered only
    /// for a key that the command cannot have had.
    pub fn follow(&self, paths: &BTreeSet<PathBuf>) -> Result<Vec<Bind>> {
        let mut state = self.state();
        let mut others = Vec::new();
        for path in paths {
            match state.copies.all.get(path).map(|copy| copy.original.clone()) {
                Some(original) => {
                    if let Some(found) = self.as_it_is_now(original)? {
                        state.copies.put(path, found)?;
                    }
                }
                None if path.parent().is_some_and(|above| self.watched.contains(above)) => others.push(path.clone()),
                None => {}
            }
        }
        let candidate =
            |path: PathBuf| Candidate { known_as: state.copies.original_of(&path).unwrap_or(path.clone()), path };
        let mut found = self.examiner.examine(others.into_iter().map(candidate))?;
        found.retain(|found| found.is_certain || found.file.path != found.file.known_as);
        self.add(&mut state, found)
    }

    /// The files in the watched directories that have changed since the start, for when events were lost.
    pub fn changed_since_start(&self) -> BTreeSet<PathBuf> {
        self.watched.iter().flat_map(|directory| search::changed_in(directory, self.index.refreshed_at())).collect()
    }

    fn add(&self, state: &mut State, found: Vec<Found>) -> Result<Vec<Bind>> {
        let mut covers = Vec::new();
        for found in found {
            let target = found.file.path.clone();
            if !state.copies.all.contains_key(&target) {
                state.memory.holding.insert(found.file.clone());
                covers.push(self.bind(&state.copies.put(&target, found)?, &target));
            }
        }
        Ok(covers)
    }

    /// Call it once further covers are in place, since git takes a while. Returns warnings.
    pub fn settle(&self, covers: &[Bind]) -> Result<Vec<String>> {
        let targets: Vec<PathBuf> = covers.iter().map(|cover| cover.target.clone()).collect();
        let mut state = self.state();
        state.memory.write(self.memory_file.as_deref());
        self.keep_out_of_git(&mut state, &targets)
    }

    fn keep_out_of_git(&self, state: &mut State, targets: &[PathBuf]) -> Result<Vec<String>> {
        let State { memory, copies, guard } = state;
        let git = &self.examiner.git;
        let mut warnings = guard.add(git, targets)?;
        let mut in_git = Vec::new();
        let started = Instant::now();
        for (target, copy) in targets.iter().filter_map(|target| copies.all.get_key_value(target)) {
            let is_changed = search::has_changed(target, guard.history_checked) && started.elapsed() < TIME_FOR_HISTORY;
            if !memory.told.contains(&shown(target))
                && ((guard.tracked.contains(target) && git.has_staged_any(target, &copy.keys))
                    || (is_changed && git.has_committed_any(target, &copy.keys)))
            {
                memory.told.insert(shown(target));
                in_git.push(target);
            }
        }
        if !in_git.is_empty() {
            memory.write(self.memory_file.as_deref());
            warnings.push(format!(
                "git has a key of {}, and the command can read it there. Replace that key with a new one, and store it",
                listed(in_git.into_iter())
            ));
        }
        Ok(warnings)
    }

    /// Lets the vault drop the secrets that it has read for the comparison.
    pub fn rest(&self) {
        self.examiner.replacer.rest();
    }

    /// Call it once nothing inside can write any more. Returns warnings.
    pub fn finish(&self) -> Vec<String> {
        let mut state = self.state();
        for target in state.copies.all.keys().cloned().collect::<Vec<_>>() {
            state.copies.keep_if_changed(&target);
        }
        let mut warnings = std::mem::take(&mut state.copies.kept);
        warnings.extend(state.guard.release(&self.examiner.git));
        warnings
    }

    fn bind(&self, source: &Path, target: &Path) -> Bind {
        Bind { source: source.to_owned(), target: target.to_owned(), is_writable: self.grants.can_write(target) }
    }

    fn is_in_trees(&self, path: &Path) -> bool {
        self.index.trees().iter().any(|tree| is_within(path, tree))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

fn listed<'a>(paths: impl ExactSizeIterator<Item = &'a PathBuf>) -> String {
    let more =
        paths.len().checked_sub(MOST_NAMED_FILES).filter(|more| *more > 0).map(|more| format!("{more} more files"));
    all_of(paths.take(MOST_NAMED_FILES).map(|path| shown(path)).chain(more).collect::<Vec<_>>())
}
