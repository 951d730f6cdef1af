//! The files in a directory of settings, such as an agent's skills.
//!
//! The owner links a skill into that directory, so a link at its top is followed. A link further down may have come with
//! a stranger's skill, and must not bring the command a copy of whatever it names.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use protocol::text::visible;
use sandbox::writable::resolve;

use crate::grants::GrantBuilder;

const DEEPEST: usize = 10;
const MOST_ENTRIES: usize = 5000;
const NO_SETTINGS: [&str; 3] = [".git", "node_modules", "__pycache__"];

/// `top` itself if it is a file, and otherwise the files below it.
pub fn files_at(top: &Path, grants: &GrantBuilder, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    // Where the owner's own links lead. All of them are met first, since the walk goes level by level.
    let mut chosen = Vec::new();
    let mut left_out = Vec::new();
    let mut queue = VecDeque::from([(top.to_owned(), 0, true)]);
    let mut seen = 0;
    while let Some((path, depth, may_be_link)) = queue.pop_front() {
        let Ok(metadata) = path.metadata() else { continue };
        if NO_SETTINGS.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        if may_be_link && (depth > 0 || metadata.is_dir()) {
            let real = resolve(&path).real;
            // It would loop, or take in the agent's whole directory or the home.
            let leads_up = path.parent().is_some_and(|above| resolve(above).real.starts_with(&real));
            if leads_up || !(depth <= 1 || stays_among_settings(&path, &real, top, &chosen, grants)) {
                left_out.push(path);
                continue;
            }
            chosen.extend((depth <= 1).then_some(real));
        }
        if metadata.is_file() {
            files.push(path);
        } else if depth < DEEPEST {
            for entry in path.read_dir().into_iter().flatten().flatten() {
                seen += 1;
                if seen <= MOST_ENTRIES {
                    queue.push_back((entry.path(), depth + 1, entry.file_type().is_ok_and(|kind| kind.is_symlink())));
                }
            }
        }
    }
    let shown = |path: &Path| visible(&path.to_string_lossy());
    if let Some(link) = left_out.first() {
        let link = shown(link);
        warnings.push(format!(
            "the command does not get {link}, a link that leads out of its directory. Copy its target there"
        ));
    }
    if seen > MOST_ENTRIES {
        warnings.push(format!("the command gets only the first {MOST_ENTRIES} entries of {}", shown(top)));
    }
    files
}

/// Whether a `link` below `top` leads into a `chosen` place, to what the command reads anyway, or to the same path
/// among the owner's dotfiles, as GNU Stow's links do.
fn stays_among_settings(link: &Path, real: &Path, top: &Path, chosen: &[PathBuf], grants: &GrantBuilder) -> bool {
    let is_mirrored = top.parent().and_then(|above| link.strip_prefix(above).ok()).is_some_and(|it| real.ends_with(it));
    is_mirrored || grants.granted().can_read(real) || chosen.iter().any(|place| real.starts_with(place))
}
