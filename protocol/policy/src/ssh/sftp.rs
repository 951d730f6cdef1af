//! Paths of a transfer, as text. The desk and the vault run the same checks again once links are resolved.

use std::path::Path;

use places::has_sensitive_name;
use protocol::desk::LocalPath;
use protocol::operation::{Direction, Transfer};
use protocol::text::some_of;
use serde::{Deserialize, Serialize};

use crate::allowed::Allowed;
use crate::containment::{lies_in, settings_in_home};
use crate::local_rules::{LocalRules, MUST_BE_PLAIN, is_plain_path, nearest_root};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SftpRules {
    pub remote: Vec<String>,
    pub local: LocalRules,
}

/// A transfer, with the roots against which both paths are checked again, once their links are resolved.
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
}

impl SftpRules {
    pub(super) fn check(&self, transfer: &Transfer) -> Result<Allowed<CheckedTransfer>, String> {
        let local = self.local.check_spelling(&transfer.local)?;
        if !is_plain_path(&transfer.remote) || transfer.remote.contains('\\') {
            return Err(format!("the remote path {MUST_BE_PLAIN}"));
        }
        check_remote(&transfer.remote, &self.remote, None)?;
        self.local.check_if_placed(&local)?;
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

/// `home` is the remote user's home directory, once the server has said where that is.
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
    let settings = home.filter(|home| *home != "/").and_then(|home| settings_in_home(path, Path::new(home)));
    if has_sensitive_name(below_root) || settings.is_some_and(|place| !lies_in(root, &place)) {
        return Err("the remote path leads to credentials or start-up files. To transfer it even so, the user must \
                    name that very path in the preset's `sftp_allowed_paths`"
            .to_owned());
    }
    Ok(())
}
