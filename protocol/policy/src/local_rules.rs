//! Which of the user's files a call may read or write, by their paths as text. The desk checks again once links are resolved.

use std::path::{Path, PathBuf};

use places::has_sensitive_name;
use protocol::text::some_of;
use serde::{Deserialize, Serialize};

use crate::containment::{lies_in, settings_in_home};

pub(crate) const MUST_BE_PLAIN: &str = "must be a file's absolute path, with no `.` or `..` and no control character";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LocalRules {
    pub roots: Vec<String>,
    pub home: PathBuf,
    /// mcp-warden's own files and directories.
    pub guarded: Vec<PathBuf>,
    /// Where variables such as `XDG_CONFIG_HOME` lead.
    pub settings: Vec<PathBuf>,
}

pub(crate) fn is_plain_path(path: &str) -> bool {
    let has_dots = path.split('/').any(|part| matches!(part, "." | ".."));
    path.starts_with('/') && !path.ends_with('/') && !path.contains(char::is_control) && !has_dots
}

pub(crate) fn nearest_root<'a>(path: &Path, roots: &'a [String]) -> Option<&'a Path> {
    roots.iter().map(Path::new).filter(|root| path.starts_with(root)).max()
}

impl LocalRules {
    /// Fills in this machine's directories. With no roots configured, the roots are the home and temporary directories.
    pub fn place(&mut self, home: PathBuf, temporary: &Path, guarded: Vec<PathBuf>) {
        self.home = home;
        self.guarded = guarded;
        if self.roots.is_empty() {
            self.roots = [&self.home, temporary].map(|root| root.to_string_lossy().into_owned()).into();
        }
        self.roots = self.roots.iter().map(|root| self.expand(root)).collect();
    }

    /// A service does not know its callers' directories. Each caller's desk then calls `place`, and checks the paths.
    pub fn is_placed(&self) -> bool {
        !self.home.as_os_str().is_empty()
    }

    fn expand(&self, path: &str) -> String {
        match path.strip_prefix("~/") {
            Some(rest) if self.is_placed() => format!("{}/{rest}", self.home.display()),
            _ => path.to_owned(),
        }
    }

    /// Gives the path with its `~` expanded.
    pub(crate) fn check_spelling(&self, path: &str) -> Result<String, String> {
        let path = self.expand(path);
        if is_plain_path(&path) { Ok(path) } else { Err(format!("the local path {MUST_BE_PLAIN}")) }
    }

    pub(crate) fn check_if_placed(&self, path: &str) -> Result<(), String> {
        if self.is_placed() { self.check(Path::new(path)) } else { Ok(()) }
    }

    pub fn check(&self, path: &Path) -> Result<(), String> {
        let Some(root) = nearest_root(path, &self.roots) else {
            return Err(format!(
                "the local path is outside the allowed directories. Allowed: {}",
                some_of(&self.roots, 20)
            ));
        };
        // A closed place is opened only by a root that lies inside it.
        let mut closed_places: Vec<PathBuf> = places::system_paths().map(PathBuf::from).collect();
        closed_places.extend(settings_in_home(path, &self.home));
        closed_places.extend(self.settings.iter().filter(|place| !self.home.starts_with(place)).cloned());
        if has_sensitive_name(path)
            || closed_places.iter().any(|place| lies_in(path, place) && !lies_in(root, place))
            || self.guarded.iter().any(|guarded| lies_in(path, guarded))
        {
            return Err("the local path leads to credentials, start-up files or mcp-warden's own files, which no transfer may touch".to_owned());
        }
        Ok(())
    }
}
