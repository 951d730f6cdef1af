//! Keeping stand-ins out of git. Once committed or stashed, a checkout outside would write them over the real keys.
//!
//! Inside, a covered file is ignored, and has a filter that gives git what its index has already, or else fails. A
//! tracked file also gets its skip-worktree bit until the last run in the project ends. No setting does the same: git
//! takes a file of another size for changed without reading it, and `git stash` would then fail to replace it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sandbox::writable::Writable;

use super::repository::{Git, WorkTree};
use crate::environment::Environment;
use crate::git::sources::{Config, global_files};
use crate::index::Time;
use crate::key_files::shown::shown;
use crate::plan::Plan;
use crate::project_directory::name_for;
use crate::run_directory::RUN_DIRECTORY_INSIDE;

const DIRECTORY: &str = "git-keys";
const FILTER: &str = r#"[filter "mcp-warden"]
	clean = "git cat-file blob :0:%f 2>/dev/null || { echo mcp-warden: %f has stand-ins for its keys here, so git must not store it >&2; exit 1; }"
	smudge = cat
	required = true
"#;

pub struct GitGuard {
    /// In the run's directory.
    settings: PathBuf,
    /// In the project's directory. It has a file for each bit that a run has set, and each such run holds a shared lock on it.
    marks: PathBuf,
    lock: Option<File>,
    environment: Environment,
    writable: Writable,
    covered: BTreeMap<WorkTree, BTreeSet<PathBuf>>,
    pub tracked: BTreeSet<PathBuf>,
    /// The history of a file that has not changed since then was searched by an earlier run.
    pub history_checked: Time,
}

impl GitGuard {
    pub fn new(plan: &Plan) -> Self {
        Self {
            settings: plan.run_directory.path().join(DIRECTORY),
            marks: plan.project_directory.join("skip-worktree"),
            lock: None,
            environment: Environment::of_this_process(),
            writable: plan.grants.writable(),
            covered: BTreeMap::new(),
            tracked: BTreeSet::new(),
            history_checked: Time::default(),
        }
    }

    /// Has the command's git read our settings. Their file may appear only later, and git passes over a missing one.
    pub fn configure(&self, environment: &mut Environment) -> Result<()> {
        environment
            .add_git_settings([("include.path".to_owned(), format!("{RUN_DIRECTORY_INSIDE}/{DIRECTORY}/config"))])
    }

    /// Guards further covered files. Returns warnings.
    pub fn add(&mut self, git: &Git, files: &[PathBuf]) -> Result<Vec<String>> {
        let new = by_work_tree(git, files);
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let mut warnings = Vec::new();
        for (tree, files) in new {
            self.covered.entry(tree.clone()).or_default().extend(files.iter().map(|file| file.to_path_buf()));
            if self.writable.contains(&tree.git_directory) && !self.skip_tracked(git, &tree, &files)? {
                warnings.push(format!(
                    "git's index in {} cannot be read or changed, so git may show covered files there as modified",
                    shown(&tree.top)
                ));
            }
        }
        self.write_settings().context("cannot write git's settings for the covered files")?;
        Ok(warnings)
    }

    fn skip_tracked(&mut self, git: &Git, tree: &WorkTree, files: &[&Path]) -> Result<bool> {
        let Some(mut tracked) = git.tracked(tree, files) else { return Ok(false) };
        if tracked.is_empty() {
            return Ok(true);
        }
        self.tracked.extend(tracked.iter().map(|file| file.path.clone()));
        let cannot_note = || format!("cannot write in {}", self.marks.display());
        if self.lock.is_none() {
            fs::create_dir_all(&self.marks).with_context(cannot_note)?;
            let lock = File::open(&self.marks).and_then(|lock| lock.lock_shared().map(|()| lock));
            self.lock = Some(lock.with_context(cannot_note)?);
            // Another run may have ended just now, and cleared its bits.
            if tracked.iter().any(|file| file.is_skipped) {
                tracked = git.tracked(tree, files).unwrap_or(tracked);
            }
        }
        let unskipped: Vec<&Path> = tracked.iter().filter(|file| !file.is_skipped).map(|file| &*file.path).collect();
        for file in &unskipped {
            fs::write(self.marks.join(name_for(file)), file.as_os_str().as_bytes()).with_context(cannot_note)?;
        }
        Ok(unskipped.is_empty() || git.skip(tree, &unskipped, true))
    }

    /// Clears the bits that runs have set, also killed runs, unless another run still needs them. Returns warnings.
    pub fn release(&mut self, git: &Git) -> Vec<String> {
        self.lock = None;
        let Some(_alone) = File::open(&self.marks).ok().filter(|lock| lock.try_lock().is_ok()) else {
            return Vec::new();
        };
        let marks = self.marks.read_dir().into_iter().flatten().flatten();
        let marked = marks.filter_map(|mark| fs::read(mark.path()).ok());
        let files: Vec<PathBuf> = marked.map(|path| OsStr::from_bytes(&path).into()).collect();
        let mut warnings = Vec::new();
        for (tree, files) in by_work_tree(git, &files) {
            let is_cleared = git.tracked(&tree, &files).is_some_and(|tracked| {
                let skipped: Vec<&Path> =
                    tracked.iter().filter(|file| file.is_skipped).map(|file| &*file.path).collect();
                skipped.is_empty() || git.skip(&tree, &skipped, false)
            });
            for file in files {
                if is_cleared {
                    let _ = fs::remove_file(self.marks.join(name_for(file)));
                } else {
                    let file = shown(file);
                    warnings
                        .push(format!("git still overlooks {file}. Run: git update-index --no-skip-worktree {file}"));
                }
            }
        }
        warnings
    }

    fn write_settings(&self) -> std::io::Result<()> {
        fs::create_dir_all(&self.settings)?;
        let write = |name: &str, contents: &[u8]| crate::index::replace_file(&self.settings.join(name), contents);
        let inside = format!("{RUN_DIRECTORY_INSIDE}/{DIRECTORY}");
        let owners = Config::read(global_files(&self.environment), &self.environment);
        let mut config = Vec::new();
        for (number, (tree, files)) in self.covered.iter().enumerate() {
            let patterns: Vec<Vec<u8>> =
                files.iter().filter_map(|file| file.strip_prefix(&tree.top).ok()).map(pattern).collect();
            let mut own = FILTER.to_owned();
            let in_repository = Config::read(vec![tree.git_directory.join("config")], &self.environment);
            for (name, usual, ending) in
                [("excludesfile", "ignore", "\n"), ("attributesfile", "attributes", " filter=mcp-warden\n")]
            {
                // The setting takes one file, so ours starts with the lines of the owner's.
                let lines = self.owners_lines(&owners, &in_repository, name, usual);
                // The filter alone keeps a stand-in out, so the owner's excludes may stay in force where we cannot read them.
                let Some(mut lines) = lines.or((name == "attributesfile").then(Vec::new)) else { continue };
                patterns.iter().for_each(|pattern| lines.extend([b"/", &pattern[..], ending.as_bytes()].concat()));
                write(&format!("{number}.{usual}"), &lines)?;
                own.push_str(&format!("[core]\n\t{name} = {inside}/{number}.{usual}\n"));
            }
            write(&format!("{number}.config"), own.as_bytes())?;
            config.extend([b"[includeIf \"gitdir:", &pattern(&tree.git_directory)[..], b"\"]\n"].concat());
            config.extend(format!("\tpath = {inside}/{number}.config\n").as_bytes());
        }
        write("config", &config)
    }

    /// What the owner's file for `core.NAME` has. `None` if a command could have chosen that file.
    fn owners_lines(&self, owners: &Config, in_repository: &Config, name: &str, usual: &str) -> Option<Vec<u8>> {
        let key = format!("core.{name}");
        let named = owners.settings.iter().rfind(|setting| setting.is(&key)).map(|setting| setting.value.clone());
        let usual = [format!("$XDG_CONFIG_HOME/git/{usual}"), format!("~/.config/git/{usual}")];
        let file = named.iter().chain(&usual).find_map(|spelled| self.environment.expand(spelled))?;
        let is_trusted =
            file.is_absolute() && !owners.included.iter().chain([&file]).any(|it| self.writable.controls(it));
        let is_own = is_trusted && !in_repository.settings.iter().any(|setting| setting.is(&key));
        is_own.then(|| format!("{}\n", textfile::read_lossy(&file).unwrap_or_default()).into_bytes())
    }
}

fn by_work_tree<'a>(git: &Git, files: &'a [PathBuf]) -> BTreeMap<WorkTree, Vec<&'a Path>> {
    let mut trees: BTreeMap<WorkTree, Vec<&Path>> = BTreeMap::new();
    for file in files {
        if let Some(tree) = git.work_tree_of(file) {
            trees.entry(tree).or_default().push(file);
        }
    }
    trees
}

/// A pattern for `path` that needs no quoting in any of git's files: each byte that would is left open.
fn pattern(path: &Path) -> Vec<u8> {
    let is_plain = |byte: u8| byte > b' ' && !br#""*[\"#.contains(&byte);
    path.as_os_str().as_bytes().iter().map(|byte| if is_plain(*byte) { *byte } else { b'?' }).collect()
}
