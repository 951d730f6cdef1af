//! Applying the rules for harmless settings to one config file of a run.

use std::path::Path;
use std::sync::Arc;

use sandbox::writable::{Resolved, resolve};

use super::scope::{Scope, is_in};
use crate::git::harmless::Rules;
use crate::git::repository::named_git_directory;
use crate::git::settings::{Key, Settings};
use crate::keys::Replacer;

/// What the rules need to know of the run.
#[derive(Clone)]
pub struct SettingsFilter {
    pub scope: Scope,
    pub replacer: Arc<Replacer>,
}

impl SettingsFilter {
    /// Splits `changes` to the config `file` into the harmless ones and the rest.
    pub fn split(
        &self,
        file: &Path,
        changes: Settings,
        is_new_repository: bool,
        was_set: &dyn Fn(&Key) -> bool,
    ) -> (Settings, Settings) {
        let git_directory = file.parent().unwrap_or(file);
        let is_safe_remote_path = |path: &str| {
            let named = git_directory.with_file_name("").join(path);
            let Resolved { real, links } = resolve(&named);
            // Confined commands write in our own directories, and no survey looks there.
            let is_unsurveyed = self.scope.can_write(&real) || real.iter().any(|name| name == "mcp-warden");
            let is_the_owners = real.exists() && !is_unsurveyed;
            // A link in `/proc` leads elsewhere for each process.
            let has_no_doubtful_link =
                !links.iter().any(|link| self.scope.can_write(link) || link.starts_with("/proc"));
            has_no_doubtful_link && (is_in(&real, &self.scope.trees) || is_the_owners)
        };
        let is_safe_working_tree = |path: &str| {
            let Resolved { real, links } = resolve(&git_directory.join(path));
            // The top of another repository would let this one's `git checkout` write that one's guarded files.
            let is_its_own =
                named_git_directory(&real.join(".git")).is_some_and(|named| resolve(&named).real == git_directory);
            links.is_empty() && is_in(&real, &self.scope.trees) && is_its_own
        };
        let holds_key = |text: &str| self.replacer.has_substitute(text) || detect::holds_key(text);
        let rules = Rules {
            is_new_repository,
            was_set,
            is_safe_remote_path: &is_safe_remote_path,
            is_safe_working_tree: &is_safe_working_tree,
            holds_key: &holds_key,
        };
        let (harmless, mut others): (Settings, Settings) =
            changes.into_iter().partition(|(key, values)| rules.is_harmless(key, values));
        // The rest of a new remote whose URL is kept out would leave the owner half a remote.
        let lacks_its_url = |key: &Key| {
            let url = Key { name: "url".to_owned(), ..key.clone() };
            key.section == "remote" && others.contains_key(&url) && !was_set(&url)
        };
        let (incomplete, harmless): (Settings, Settings) =
            harmless.into_iter().partition(|(key, _)| lacks_its_url(key));
        others.extend(incomplete);
        (harmless, others)
    }
}

pub fn names(settings: &Settings) -> Vec<String> {
    settings.keys().map(Key::to_string).collect()
}
