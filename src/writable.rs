//! The places that a confined command can change. Nothing that runs outside may depend on them.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

/// As the kernel has it.
const MOST_LINKS: usize = 40;

/// Paths with no link in them. Empty where nothing is confined.
#[derive(Clone, Default)]
pub struct Writable(pub Vec<PathBuf>);

/// Where a path leads. It need not exist.
pub struct Resolved {
    pub real: PathBuf,
    /// The links on the way.
    pub links: Vec<PathBuf>,
}

impl Writable {
    pub fn contains(&self, real: &Path) -> bool {
        self.0.iter().any(|place| real.starts_with(place))
    }

    /// Whether the command could change what is at `path`, or where it leads.
    pub fn controls(&self, path: &Path) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let Resolved { real, links } = resolve(path);
        self.contains(&real) || links.iter().any(|link| self.contains(link))
    }

    /// The first word that is such a path, or an option with one as its value.
    pub fn first_among<'a>(&self, words: &'a [String]) -> Option<&'a str> {
        let values = words.iter().map(|word| word.split_once('=').map_or(word.as_str(), |(_, value)| value));
        let mut candidates = words.iter().map(String::as_str).chain(values);
        candidates.find(|word| word.contains('/') && self.controls(word.as_ref()))
    }

    /// A `PATH` without such directories.
    pub fn taken_out_of(&self, search: &OsStr) -> OsString {
        let others = std::env::split_paths(search).filter(|directory| !self.controls(directory));
        std::env::join_paths(others).unwrap_or_default()
    }
}

/// A relative path starts at the root, as it does for all that we start outside.
pub fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved { real: "/".into(), links: Vec::new() };
    resolved.follow(path);
    resolved
}

impl Resolved {
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                other => self.enter(other.as_os_str()),
            }
        }
    }

    fn enter(&mut self, name: &OsStr) {
        self.real.push(name);
        if let Ok(target) = self.real.read_link()
            && self.links.len() < MOST_LINKS
        {
            self.links.push(self.real.clone());
            self.real.pop();
            self.follow(&target);
        }
    }
}
