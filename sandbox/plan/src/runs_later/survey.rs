//! Visiting each path that a confined command can write and that runs later outside the sandbox.
//!
//! The same survey records the baseline at the start, and finds what to undo at the end. A file is inspected before
//! it is read, so only what is left in force can name further files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use sandbox::writable::{Resolved, resolve};

use super::content::{LARGEST_FILE, entries_of};
use super::inert::is_set_aside;
use super::listing::Listing;
use super::scope::{Scope, is_in, is_of_a_package, is_of_builds, settings_with_many_names};
use super::scripts;
use crate::git::repository::{is_git_directory, named_git_directory, submodule_directories};
use crate::git::settings::{self, Key};
use crate::no_follow::Entry;

/// A setting whose name ends in one of these runs its value, and so does each alias and pager.
const RUN_THEIR_VALUE: [&str; 14] = [
    "fsmonitor",
    "command",
    "cmd",
    "program",
    "helper",
    "editor",
    "pager",
    "external",
    "textconv",
    "clean",
    "smudge",
    "process",
    "driver",
    "difffilter",
];
/// git's own limit.
const DEEPEST_INCLUDE: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It runs by itself, or is a link on the way to what does.
    Code,
    /// It is code, and what names it has changed. So the baseline may lack it although the command never touched it.
    NewlyNamed,
    /// A change to it, or to anything below it, is only reported.
    Reported,
    GitConfig,
    /// A `.git` file or a `commondir`, which sends git to another directory.
    GitPointer,
    /// A link with the name of a file that holds keys.
    KeyLink,
}

pub trait Inspector {
    /// May rename or replace what is at `path`. Returns whether what is there now was there when the run started.
    fn inspect(&mut self, path: &Path, role: Role) -> bool;

    /// Comes before the survey looks into `directory`.
    fn enter(&mut self, _directory: &Path) {}
}

/// What a survey has come across. No path has a link in it.
#[derive(Default)]
pub struct Found {
    pub git_directories: BTreeSet<PathBuf>,
    /// The directories of hooks, and then the other code, that the project itself has, and no repository inside it.
    pub hooks: BTreeSet<PathBuf>,
    pub code: BTreeSet<PathBuf>,
}

struct Survey<'a> {
    scope: &'a Scope,
    inspector: &'a mut dyn Inspector,
    /// Each path with the inspector's answer.
    inspected: HashMap<PathBuf, bool>,
    /// Code that is yet to be visited, with the directory in which it runs.
    queue: Vec<(PathBuf, PathBuf, Role)>,
    visited: HashSet<(PathBuf, PathBuf)>,
    remotes: HashSet<PathBuf>,
    without_links: HashSet<PathBuf>,
    found: Found,
}

pub fn survey(scope: &Scope, listing: &Listing, inspector: &mut dyn Inspector) -> Found {
    let (inspected, visited, remotes, without_links) = Default::default();
    let mut survey = Survey {
        scope,
        inspector,
        inspected,
        queue: Vec::new(),
        visited,
        remotes,
        without_links,
        found: Found::default(),
    };
    let places = scope.places();
    // The top may lie above the project, and its hooks and settings may name scripts in the project.
    for top in &scope.top {
        survey.working_tree(top);
        places.iter().for_each(|place| survey.place(top, place));
    }
    for path in &listing.entries {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { continue };
        // Some file systems ignore letter case.
        if name.eq_ignore_ascii_case(".git") {
            survey.working_tree(directory);
        } else if name.eq_ignore_ascii_case("HEAD") {
            if !survey.found.git_directories.contains(directory) && is_git_directory(directory) {
                survey.repository(directory, directory);
            }
        } else if !is_of_a_package(path.strip_prefix(scope.project()).unwrap_or(path)) {
            let starts_here = |place: &&PathBuf| place.iter().next().is_some_and(|it| it.eq_ignore_ascii_case(name));
            places.iter().filter(starts_here).for_each(|place| survey.place(directory, place));
        }
    }
    for path in scope.watched.iter().filter(|path| path.is_absolute()) {
        // An agent updates its own plugins and skills, of which there are thousands of files.
        let role = if path.is_dir() && !path.ends_with("hooks") { Role::Reported } else { Role::Code };
        survey.queue.push((path.clone(), scope.project().to_owned(), role));
    }
    survey.drain_queue();
    // Last, since a path has the first role in which it is inspected.
    for link in listing.key_links.iter().filter(|link| !is_set_aside(link) && !is_of_a_package(link)) {
        survey.inspect(link, Role::KeyLink);
    }
    for directory in scope.programs.iter().map(|directory| resolve(directory).real) {
        // A whole tree is left out, or every edit would be reported.
        if !scope.trees.contains(&directory) {
            survey.inspect(&directory, Role::Reported);
        }
    }
    survey.found
}

impl Survey<'_> {
    fn inspect(&mut self, real: &Path, role: Role) -> bool {
        if !self.scope.can_write(real) {
            return true;
        }
        let role = if is_in(real, &self.scope.allowed) { Role::Reported } else { role };
        *self.inspected.entry(real.to_owned()).or_insert_with(|| self.inspector.inspect(real, role))
    }

    /// As [`resolve`], but it asks the kernel only once about each of the directories that most paths share.
    fn resolve(&mut self, path: &Path) -> Resolved {
        let real: PathBuf = path.components().collect();
        let unknown: Vec<&Path> = real.ancestors().take_while(|above| !self.without_links.contains(*above)).collect();
        if real.components().any(|part| part == Component::ParentDir) || unknown.iter().any(|it| it.is_symlink()) {
            return resolve(path);
        }
        // Not the last part, at which the inspector may put a link back.
        self.without_links.extend(unknown.into_iter().skip(1).map(Path::to_owned));
        Resolved { real, links: Vec::new() }
    }

    /// Where `path` leads, once each link on the way has been inspected.
    fn follow(&mut self, path: &Path, role: Role) -> PathBuf {
        loop {
            let Resolved { real, links } = self.resolve(path);
            let is_new = |link: &&PathBuf| self.scope.can_write(link) && !self.inspected.contains_key(*link);
            let Some(link) = links.iter().find(is_new) else { return real };
            self.inspect(link, role);
        }
    }

    fn enter(&mut self, directory: &Path) {
        if self.scope.can_write(directory) {
            self.inspector.enter(directory);
        }
    }

    fn is_own(&self, directory: &Path) -> bool {
        directory == self.scope.project() || self.scope.top.iter().any(|top| top == directory)
    }

    fn place(&mut self, directory: &Path, place: &Path) {
        let path = directory.join(place);
        if self.is_own(directory) && place == Path::new(".husky") && path.is_dir() {
            self.found.hooks.insert(path.clone());
        }
        self.queue.push((path, directory.to_owned(), if is_of_builds(place) { Role::Reported } else { Role::Code }));
    }

    fn working_tree(&mut self, top: &Path) {
        self.add_entries(settings_with_many_names(top), top, Role::Code);
        let mut git_directory = self.follow(&top.join(".git"), Role::Code);
        if git_directory.is_file() {
            self.inspect(&git_directory, Role::GitPointer);
            let Some(named) = named_git_directory(&top.join(".git")) else { return };
            git_directory = self.follow(&named, Role::Code);
        }
        self.repository(&git_directory, top);
    }

    /// `top` is where the repository's hooks run.
    fn repository(&mut self, own: &Path, top: &Path) {
        if !own.is_dir() || !self.visited.insert((own.to_owned(), top.to_owned())) {
            return;
        }
        self.enter(own);
        self.found.git_directories.insert(own.to_owned());
        let pointer = self.follow(&own.join("commondir"), Role::Code);
        self.inspect(&pointer, Role::GitPointer);
        let shared =
            named_git_directory(&own.join("commondir")).map_or(own.to_owned(), |it| self.follow(&it, Role::Code));
        self.enter(&shared);

        self.rebase(own);
        self.hooks(&shared.join("hooks"), top, Role::Code);
        for file in self.scope.git_configs.clone() {
            self.config(&file, top, Role::Code, 0);
        }
        for file in [shared.join("config"), own.join("config.worktree")] {
            self.config(&file, top, Role::GitConfig, 0);
        }
        if shared != own {
            // Its other worktrees may lie anywhere.
            return self.repository(&shared, &shared);
        }
        // git still takes a remote's URL from a file in one of these.
        for name in ["remotes", "branches"] {
            let directory = self.follow(&own.join(name), Role::Code);
            self.enter(&directory);
            for file in entries_of(&directory).into_iter().filter(|file| !is_set_aside(file)) {
                self.inspect(&file, Role::Code);
            }
        }
        for name in ["worktrees", "modules"] {
            let directory = self.follow(&own.join(name), Role::Code);
            self.enter(&directory);
        }
        for inner in entries_of(&own.join("worktrees")).into_iter().chain(submodule_directories(own)) {
            let inner = self.follow(&inner, Role::Code);
            self.repository(&inner, &inner);
        }
    }

    /// The owner's `git rebase --continue` runs each `exec` line of a rebase that was left half done.
    fn rebase(&mut self, git_directory: &Path) {
        self.enter(&git_directory.join("rebase-merge"));
        let steps = self.follow(&git_directory.join("rebase-merge/git-rebase-todo"), Role::Code);
        let is_exec = |line: &str| matches!(line.split_whitespace().next(), Some("exec" | "x"));
        if read(&steps).is_none_or(|bytes| String::from_utf8_lossy(&bytes).lines().any(is_exec)) {
            self.inspect(&steps, Role::Code);
        }
    }

    fn config(&mut self, file: &Path, top: &Path, role: Role, depth: usize) {
        let real = self.follow(file, if role == Role::GitConfig { Role::Code } else { role });
        let role_of_named = if self.inspect(&real, role) { Role::Code } else { Role::NewlyNamed };
        if depth > 0 && self.is_own(top) {
            self.found.code.insert(real.clone());
        }
        let settings = read(&real).and_then(|bytes| settings::read(&bytes).ok()).unwrap_or_default();
        for (Key { section, name, .. }, values) in &settings {
            for value in values {
                let from_home = value.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
                let path = from_home.unwrap_or(value.into());
                match (section.as_str(), name.as_str()) {
                    ("include" | "includeif", "path") if depth < DEEPEST_INCLUDE => {
                        self.config(&file.with_file_name(path), top, role_of_named, depth + 1);
                    }
                    // A push runs the hooks of a repository on this machine. git takes an unknown name for a path.
                    ("remote", "url" | "pushurl") | ("branch", "remote") => {
                        self.remote(&top.join(path.to_string_lossy().trim_start_matches("file://")));
                    }
                    ("core", "hookspath") => self.hooks(&top.join(path), top, role_of_named),
                    _ if section == "alias"
                        || section == "pager"
                        || RUN_THEIR_VALUE.iter().any(|ending| name.ends_with(ending)) =>
                    {
                        self.add_scripts(scripts::named_by_line(value, top), top, |_| role_of_named);
                    }
                    _ => {}
                }
            }
        }
    }

    /// The survey finds a repository in a tree by itself, but not a new link or `gitdir:` file that leads out of it.
    fn remote(&mut self, path: &Path) {
        if self.remotes.insert(path.to_owned()) {
            for tried in [path.to_owned(), path.with_added_extension("git")] {
                let real = self.follow(&tried, Role::Code);
                // Any other file, such as a bundle, runs nothing. git takes no larger `gitdir:` file than we read.
                if read(&real).is_some_and(|bytes| bytes.starts_with(b"gitdir:")) {
                    self.inspect(&real, Role::Code);
                }
            }
        }
    }

    fn hooks(&mut self, directory: &Path, top: &Path, role: Role) {
        let real = self.follow(directory, role);
        self.enter(&real);
        let mut hooks = entries_of(&real);
        hooks.retain(|hook| hook.extension().is_none_or(|ending| ending != "sample"));
        if top.starts_with(&real) {
            // The hooks lie among the project's other files.
            let can_run =
                |file: &Path| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
            hooks.retain(|hook| hook.extension().is_none() && can_run(hook));
        } else if self.is_own(top) && real.is_dir() {
            self.found.hooks.insert(real);
        }
        self.add_entries(hooks, top, role);
    }

    fn add_entries(&mut self, entries: Vec<PathBuf>, directory: &Path, role: Role) {
        // Installed packages are too many to record. But a skill may have any name.
        let is_packages = |entry: &Path| entry.ends_with("node_modules") && !entry.join("SKILL.md").exists();
        let active = entries.into_iter().filter(|entry| !is_set_aside(entry) && !is_packages(entry));
        self.queue.extend(active.map(|entry| (entry, directory.to_owned(), role)));
    }

    fn add_scripts(&mut self, scripts: Vec<PathBuf>, directory: &Path, role_of: impl Fn(&Path) -> Role) {
        for script in scripts {
            let Resolved { real, links } = self.resolve(&script);
            let is_of_the_project = links.iter().chain([&real]).any(|path| self.scope.can_write(path));
            if is_of_the_project && !is_of_a_package(script.strip_prefix(directory).unwrap_or(&script)) {
                let role = role_of(&script);
                self.queue.push((script, directory.to_owned(), role));
            }
        }
    }

    fn drain_queue(&mut self) {
        // What runs by itself comes first, so that no file that is only reported can claim it.
        let mut reported = Vec::new();
        while let Some((path, directory, role)) = self.queue.pop() {
            if role == Role::Reported { reported.push(path) } else { self.code(&path, &directory, role) }
        }
        for path in reported {
            // A link could lead to a file with keys, so a new link is never only reported.
            let real = self.follow(&path, Role::Code);
            self.inspect(&real, Role::Reported);
        }
    }

    /// `directory` is where the code at `path` runs.
    fn code(&mut self, path: &Path, directory: &Path, role: Role) {
        let real = self.follow(path, role);
        let Ok(status) = real.symlink_metadata() else { return };
        if !self.visited.insert((real.clone(), directory.to_owned())) {
            return;
        }
        if self.is_own(directory) {
            self.found.code.insert(real.clone());
        }
        if status.is_dir() {
            if self.scope.can_write(&real) && !directory.starts_with(&real) {
                self.enter(&real);
                self.add_entries(entries_of(&real), directory, role);
            }
            return;
        }
        let role_of_named = if self.inspect(&real, role) { Role::Code } else { Role::NewlyNamed };
        let Some(text) = read(&real).map(|bytes| textfile::decode(&bytes).lossy()).filter(|text| !text.contains('\0'))
        else {
            return;
        };
        // A task that waits for the owner's click often runs the very program that the command is working on.
        let waits = (path.ends_with("tasks.json") || path.ends_with("launch.json")) && !text.contains("folderOpen");
        let role_of =
            |script: &Path| if waits && !scripts::is_shell_script(script) { Role::Reported } else { role_of_named };
        let mut directories = vec![directory, path.parent().unwrap_or(directory), real.parent().unwrap_or(directory)];
        directories.dedup();
        self.add_scripts(scripts::named_in(path, &text, &directories), directory, role_of);
    }
}

fn read(real: &Path) -> Option<Vec<u8>> {
    Entry::at(real).and_then(|entry| entry.read(LARGEST_FILE)).ok()
}
