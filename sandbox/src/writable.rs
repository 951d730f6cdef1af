//! The places that a confined command can change. Nothing that runs outside may depend on them.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

/// Linux's own limit on the links in one path.
const MOST_LINKS: usize = 40;

/// The writable paths, with their links resolved. Empty where nothing is confined.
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
        self.0.iter().any(|place| is_within(real, place))
    }

    /// Whether the command could change what is at `path`, or where it leads.
    pub fn controls(&self, path: &Path) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let Resolved { real, links } = resolve(path);
        self.contains(&real) || links.iter().any(|link| self.contains(link))
    }

    /// The first path in a program's `words` that the command controls. It is a guess, since a script can put a path together as it likes.
    pub fn first_among(&self, words: &[String]) -> Option<PathBuf> {
        let mut paths = words.iter().flat_map(|word| paths_in(word));
        paths.find(|path| path.components().count() > 1 && self.controls(path))
    }

    /// The `PATH` in `search`, without the directories that the command controls.
    pub fn filter_search_path(&self, search: &OsStr) -> OsString {
        let others = std::env::split_paths(search).filter(|directory| !self.controls(directory));
        std::env::join_paths(others).unwrap_or_default()
    }
}

/// What could be a path in an argument: all of it, an option's value, and each part of a shell's line.
pub fn paths_in(word: &str) -> Vec<PathBuf> {
    let is_separator = |character: char| character.is_whitespace() || ";&|:,=()<>`".contains(character);
    let bare = word.replace(['"', '\''], "");
    let parts = [word].into_iter().chain(word.split(['"', '\'', '='])).chain(bare.split(is_separator));
    let from_home = |part: &str| {
        let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| part.strip_prefix(start))?;
        Some(std::env::home_dir()?.join(rest))
    };
    parts.filter(|part| !part.is_empty()).map(|part| from_home(part).unwrap_or(part.into())).collect()
}

/// As `starts_with`, for paths that [`resolve`] gave. `starts_with` is too slow to check every grant
/// against every protected path.
pub fn is_within(real: &Path, place: &Path) -> bool {
    let rest = real.as_os_str().as_encoded_bytes().strip_prefix(place.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/' || place.as_os_str() == "/"))
}

/// Follows the links in `path`. A relative path starts at the root, as it does for all that we start outside.
pub fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved { real: "/".into(), links: Vec::new() };
    if surely_has_no_link(path) {
        resolved.real.extend(path.components());
    } else {
        resolved.follow(path);
    }
    resolved
}

/// One call, where looking at each part would be much of the time that confining adds to a start.
#[cfg(target_os = "linux")]
fn surely_has_no_link(path: &Path) -> bool {
    use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    // A link before the part that is missing would give `ELOOP`.
    path.is_absolute()
        && !path.components().any(|part| part == Component::ParentDir)
        && matches!(openat2(AT_FDCWD, path, how), Ok(_) | Err(nix::errno::Errno::ENOENT))
}

#[cfg(not(target_os = "linux"))]
fn surely_has_no_link(_: &Path) -> bool {
    false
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
