//! Copying the owner's latest conversations about this project into the private home, so that they can be resumed.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::keys::Outcome;
use crate::project_directory::sha256;
use crate::view::copies::{Copies, read};
use crate::view::settings::matching;

const MOST_COPIED: usize = 20;
/// Codex keeps the conversations of all projects together, so each must be opened.
const MOST_OPENED: usize = 300;
const START_BYTES: u64 = 4096;

/// A conversation that goes on inside stays as it is, until it goes on outside.
pub fn copy(agent: &str, directory: &Path, project: &Path, copies: &Copies) -> Result<()> {
    let files = match agent {
        "claude" => matching(&of_claude(directory, project).join("*.jsonl")),
        "codex" => of_codex(directory, project),
        _ => of_gemini(directory, project),
    };
    let mut files: Vec<_> = files.into_iter().filter_map(|file| Some((file.symlink_metadata().ok()?, file))).collect();
    files.retain(|(metadata, _)| metadata.is_file());
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
    let home = copies.home;
    for (metadata, file) in files.iter().take(MOST_COPIED) {
        let Some(kept) = home.kept(&home.layout.inside(file)) else { continue };
        let copy = home.change(&kept, |entry| Ok(entry.status()))?;
        if copy.is_some_and(|copy| (copy.st_mtime, copy.st_mtime_nsec) >= (metadata.mtime(), metadata.mtime_nsec())) {
            continue;
        }
        let Some(original) = read(file) else { continue };
        // A guess from a name or from randomness would also take the signatures that the model's server checks.
        let contents = match copies.replacer.without_certain_keys(&original)? {
            Outcome::Unchanged => original,
            Outcome::Copy(copy) => copy,
            Outcome::Absent => continue,
        };
        home.change(&kept, |entry| entry.replace(&contents[..], 0o600, metadata.modified().ok()))?;
    }
    Ok(())
}

/// The directory in which Claude Code keeps what belongs to `project`.
pub fn of_claude(directory: &Path, project: &Path) -> PathBuf {
    let plain = |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    directory.join("projects").join(project.to_string_lossy().encode_utf16().map(plain).collect::<String>())
}

fn of_codex(directory: &Path, project: &Path) -> Vec<PathBuf> {
    let member = format!("\"cwd\":{}", Value::from(project.to_string_lossy()));
    let is_of_project = |file: &PathBuf| {
        let mut start = Vec::new();
        let is_read =
            file.is_file() && File::open(file).and_then(|it| it.take(START_BYTES).read_to_end(&mut start)).is_ok();
        is_read && String::from_utf8_lossy(&start).lines().next().is_some_and(|line| line.contains(&member))
    };
    // Their paths have the date and the time.
    let mut files = matching(&directory.join("sessions/*/*/*/*.jsonl"));
    files.sort();
    files.into_iter().rev().take(MOST_OPENED).filter(is_of_project).collect()
}

/// Gemini CLI names a project's directory by a hash, or marks it with a file.
fn of_gemini(directory: &Path, project: &Path) -> Vec<PathBuf> {
    let hash = sha256(project.as_os_str().as_encoded_bytes());
    let is_marked =
        |own: &Path| textfile::read_lossy(&own.join(".project_root")).is_some_and(|it| it.trim() == project);
    let own = matching(&directory.join("tmp/*")).into_iter().filter(|own| own.ends_with(&hash) || is_marked(own));
    own.flat_map(|own| matching(&own.join("chats/*"))).collect()
}
