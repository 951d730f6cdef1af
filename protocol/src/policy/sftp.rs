//! Paths of a transfer, as text. The desk and the vault run the same checks again once links are resolved.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Allowed, Request};
use crate::operation::Transfer;
use crate::text::some_of;

/// Names that hold credentials or run code, wherever they are.
const GUARDED_NAMES: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".claude.json",
    ".codex",
    ".continue",
    ".cursor",
    ".docker",
    ".env",
    ".envrc",
    ".gemini",
    ".git",
    ".git-credentials",
    ".gitconfig",
    ".gnupg",
    ".kube",
    ".mcp.json",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".profile",
    ".pypirc",
    ".ssh",
    ".vscode",
    ".zed",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "authorized_keys",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "opencode.json",
    "opencode.jsonc",
];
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
}

impl SftpRules {
    pub(super) fn check(&self, transfer: &Transfer) -> Result<Allowed, String> {
        let local = self.local.expand(&transfer.local);
        for (side, path) in [("remote", &transfer.remote), ("local", &local)] {
            let is_clean = !path.contains(char::is_control) && !path.split('/').any(|part| matches!(part, "." | ".."));
            if !path.starts_with('/') || path.ends_with('/') || !is_clean || (side == "remote" && path.contains('\\')) {
                return Err(format!(
                    "the {side} path must be a file's absolute path, with no `.` or `..` and no control character"
                ));
            }
        }
        check_remote(&transfer.remote, &self.remote)?;
        if self.local.is_placed() {
            self.local.check(Path::new(&local))?;
        }
        let request = Request::Transfer(Transfer { local, ..transfer.clone() });
        Ok(Allowed {
            request,
            approval: None,
            because: "both paths are inside the allowed trees; links are resolved when it runs".to_owned(),
        })
    }
}

pub fn check_remote(path: &str, roots: &[String]) -> Result<(), String> {
    if !roots.iter().any(|root| Path::new(path).starts_with(root)) {
        return Err(format!(
            "the remote path is outside the preset's `sftp_allowed_paths`. Allowed: {}",
            some_of(roots, 20)
        ));
    }
    Ok(())
}

impl LocalRules {
    /// Says where this machine keeps things. With no roots configured, they are the home and temporary directories.
    pub fn place(&mut self, home: PathBuf, temporary: &Path, guarded: Vec<PathBuf>) {
        (self.home, self.guarded) = (home, guarded);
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
        path.strip_prefix("~/")
            .filter(|_| self.is_placed())
            .map_or_else(|| path.to_owned(), |rest| format!("{}/{rest}", self.home.display()))
    }

    pub fn check(&self, path: &Path) -> Result<(), String> {
        let Some(root) = self.roots.iter().map(Path::new).filter(|root| path.starts_with(root)).max() else {
            return Err(format!(
                "the local path is outside the allowed directories. Allowed: {}",
                some_of(&self.roots, 20)
            ));
        };
        // macOS and WSL's drives ignore letter case.
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let (path, root, home) = (lower(path), lower(root), lower(&self.home));
        let is_guarded_name =
            |name: &str| GUARDED_NAMES.contains(&name) || name.starts_with(".env.") || name.ends_with(".env");
        let top = path.strip_prefix(&home).ok().and_then(|rest| rest.iter().next()?.to_str());
        // Programs keep their settings and start-up files there. Only a root that lies inside one opens it.
        let is_settings =
            |top: &str| (top.starts_with('.') || matches!(top, "library" | "bin")) && !root.starts_with(home.join(top));
        if path.iter().filter_map(|name| name.to_str()).any(is_guarded_name)
            || top.is_some_and(is_settings)
            || SYSTEM_PLACES.iter().any(|place| path.starts_with(place) && !root.starts_with(place))
            || self.guarded.iter().any(|guarded| path.starts_with(lower(guarded)))
        {
            return Err("the local path leads to credentials, start-up files or mcp-warden's own files, which no transfer may touch".to_owned());
        }
        Ok(())
    }
}
