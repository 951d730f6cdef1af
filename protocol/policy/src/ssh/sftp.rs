//! Paths of a transfer, as text. The desk and the vault run the same checks again once links are resolved.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use protocol::desk::LocalPath;
use protocol::operation::{Direction, Transfer};
use protocol::prompt::Field;
use protocol::text::some_of;

use super::places;
use crate::allow_list::{Allowed, Scrub};

const SYSTEM_PLACES: [&str; 7] = ["/etc", "/private/etc", "/proc", "/sys", "/dev", "/run", "/boot"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SftpRules {
    pub remote: Vec<String>,
    pub local: LocalRules,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LocalRules {
    pub roots: Vec<String>,
    pub home: PathBuf,
    /// mcp-warden's own files and directories.
    pub guarded: Vec<PathBuf>,
    /// Where variables such as `XDG_CONFIG_HOME` lead.
    pub settings: Vec<PathBuf>,
}

/// With the roots against which both paths are checked again, once their links are resolved.
#[derive(Debug, Serialize)]
pub struct CheckedTransfer {
    pub direction: Direction,
    pub remote: String,
    pub local: String,
    pub remote_roots: Vec<String>,
    local_roots: Vec<String>,
}

impl CheckedTransfer {
    pub(crate) fn local_path(&self) -> LocalPath {
        LocalPath { path: self.local.clone(), direction: self.direction, roots: self.local_roots.clone() }
    }

    pub(crate) fn describe(&self, scrub: Scrub<'_>) -> Vec<Field> {
        let request = match self.direction {
            Direction::Get => "download, replacing any local file of this name",
            Direction::Put => "upload, replacing any remote file of this name",
        };
        vec![
            Field::new("Request", request),
            Field::new("Remote", scrub(&self.remote)),
            Field::new("Local", scrub(&self.local)),
        ]
    }
}

impl SftpRules {
    pub(super) fn check(&self, transfer: &Transfer) -> Result<Allowed<CheckedTransfer>, String> {
        let local = self.local.expand(&transfer.local);
        for (side, path) in [("remote", &transfer.remote), ("local", &local)] {
            let is_clean = !path.contains(char::is_control) && !path.split('/').any(|part| matches!(part, "." | ".."));
            if !path.starts_with('/') || path.ends_with('/') || !is_clean || (side == "remote" && path.contains('\\')) {
                return Err(format!(
                    "the {side} path must be a file's absolute path, with no `.` or `..` and no control character"
                ));
            }
        }
        check_remote(&transfer.remote, &self.remote, None)?;
        if self.local.is_placed() {
            self.local.check(Path::new(&local))?;
        }
        let request = CheckedTransfer {
            direction: transfer.direction,
            remote: transfer.remote.clone(),
            local,
            remote_roots: self.remote.clone(),
            local_roots: self.local.roots.clone(),
        };
        let because = "both paths are inside the allowed trees; links are resolved when it runs".to_owned();
        Ok(Allowed::by_rule(request, None, because))
    }
}

/// `home` is the remote user's, once the server has said where that is.
pub fn check_remote(path: &str, roots: &[String], home: Option<&str>) -> Result<(), String> {
    let path = Path::new(path);
    let Some(root) = nearest_root(path, roots) else {
        return Err(format!(
            "the remote path is outside the preset's `sftp_allowed_paths`. Allowed: {}",
            some_of(roots, 20)
        ));
    };
    let below_root = path.strip_prefix(root).unwrap_or(path);
    // In a chroot, home is `/` and says nothing about what lies there.
    let settings = home.filter(|home| *home != "/").and_then(|home| places::settings_in_home(path, Path::new(home)));
    if places::has_guarded_name(below_root) || settings.is_some_and(|place| !places::lies_in(root, &place)) {
        return Err("the remote path leads to credentials or start-up files. To transfer it even so, the user must \
                    name that very path in the preset's `sftp_allowed_paths`"
            .to_owned());
    }
    Ok(())
}

fn nearest_root<'a>(path: &Path, roots: &'a [String]) -> Option<&'a Path> {
    roots.iter().map(Path::new).filter(|root| path.starts_with(root)).max()
}

impl LocalRules {
    /// Says where this machine keeps things. With no roots configured, they are the home and temporary directories.
    pub fn place(&mut self, home: PathBuf, temporary: &Path, guarded: Vec<PathBuf>) {
        self.home = home;
        self.guarded = guarded;
        if self.roots.is_empty() {
            self.roots = [&self.home, temporary].map(|root| root.to_string_lossy().into_owned()).into();
        }
        self.roots = self.roots.iter().map(|root| self.expand(root)).collect();
    }

    /// A service does not know its callers' directories. Their own desks place the rules, and check them.
    pub fn is_placed(&self) -> bool {
        !self.home.as_os_str().is_empty()
    }

    fn expand(&self, path: &str) -> String {
        match path.strip_prefix("~/") {
            Some(rest) if self.is_placed() => format!("{}/{rest}", self.home.display()),
            _ => path.to_owned(),
        }
    }

    pub fn check(&self, path: &Path) -> Result<(), String> {
        let Some(root) = nearest_root(path, &self.roots) else {
            return Err(format!(
                "the local path is outside the allowed directories. Allowed: {}",
                some_of(&self.roots, 20)
            ));
        };
        // Only a root that lies inside one of these opens it.
        let mut closed_places: Vec<PathBuf> = SYSTEM_PLACES.iter().map(PathBuf::from).collect();
        closed_places.extend(places::settings_in_home(path, &self.home));
        closed_places.extend(self.settings.iter().filter(|place| !self.home.starts_with(place)).cloned());
        if places::has_guarded_name(path)
            || closed_places.iter().any(|place| places::lies_in(path, place) && !places::lies_in(root, place))
            || self.guarded.iter().any(|guarded| places::lies_in(path, guarded))
        {
            return Err("the local path leads to credentials, start-up files or mcp-warden's own files, which no transfer may touch".to_owned());
        }
        Ok(())
    }
}
