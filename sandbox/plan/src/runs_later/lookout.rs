//! Noticing, while the command runs, a change to the project's own files that run later and that have no cover.
//!
//! Such a file is not put back before the end. The change may be the owner's, or a step of a rebase or a pull.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::baseline::Baseline;
use super::content::entries_of;
use super::inert::is_set_aside;
use super::scope::{is_in, is_of_builds};
use super::undo::Undo;

const MOST_FILES: usize = 1000;
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Lookout {
    /// The change time at which each file was last judged.
    judged: HashMap<PathBuf, (i64, i64)>,
    named: BTreeSet<PathBuf>,
}

impl Lookout {
    /// The files that the end would set aside, each only once in a run. `own_files` are those of the start.
    pub fn newly_changed(&mut self, baseline: &Baseline, own_files: &[PathBuf], undo: &mut Undo) -> Vec<PathBuf> {
        let scope = &baseline.scope;
        let places = scope.places().into_iter().filter(|place| !is_of_builds(place));
        let mut files: Vec<PathBuf> = places.map(|place| scope.project().join(place)).collect();
        files.extend_from_slice(own_files);
        files.retain(|file| scope.can_write(file) && baseline.was_touched(file));
        let in_directories = files.iter().filter(|file| !file.is_symlink()).flat_map(|file| entries_of(file));
        files.extend(in_directories.take(MOST_FILES).collect::<Vec<_>>());

        let mut changed = Vec::new();
        for file in files {
            let Ok(status) = file.symlink_metadata() else { continue };
            let is_guarded = !is_in(&file, &baseline.covered) && !is_in(&file, &scope.allowed) && !is_set_aside(&file);
            if status.is_dir() || !is_guarded || self.named.contains(&file) || self.named.len() == MOST_NAMED {
                continue;
            }
            let time = (status.ctime(), status.ctime_nsec());
            if self.judged.insert(file.clone(), time) != Some(time) && undo.would_set_aside(&file) {
                self.named.insert(file.clone());
                changed.push(file);
            }
        }
        changed
    }
}
