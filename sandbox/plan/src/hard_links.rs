//! Files of the project that have another name outside it.
//!
//! pnpm, Bun, uv and conda install a package as hard links into the owner's store, and `git clone` of a local path links
//! the objects. A write to such a file would change the store and every other project that has the file, whatever is
//! mounted where. So before a command starts, the project gets a copy of its own in each such link's place.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::FileStat;
use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;
use protocol::text::visible;

use crate::index::{Index, Time, files_in, replace_file};
use crate::no_follow::Entry;
use crate::project_directory::sha256;
use crate::runs_later::{Site, is_in, is_of_a_package};

/// More than this is a data set, which the owner would not want twice.
const MOST_BYTES: u64 = 16 << 30;
const SAMPLED_OBJECT_DIRECTORIES: usize = 4;

type Linked = (PathBuf, FileStat);

/// Returns a notice if it has copied anything.
pub fn separate(site: &Site, index: &mut Index) -> Result<Option<String>> {
    let scope = &site.scope;
    let places = format!("{:?}", (&scope.trees, &site.git_directory, &scope.allowed));
    let record = index.file_beside(format!("links-{}", &sha256(places.as_bytes())[..16]));
    let read_record = || serde_json::from_slice::<Time>(&std::fs::read(record.as_ref()?).ok()?).ok();
    let (checked, now) = (read_record().unwrap_or_default(), index.refreshed_at());

    let mut notice = None;
    if may_have_new_links(site, index, checked) {
        let writable = index.directories().filter(|directory| scope.can_write(directory));
        let shared = with_names_elsewhere(site, writable.flat_map(linked_files).collect());
        if !shared.is_empty() {
            notice = Some(copy_all(site, &shared)?);
            index.refresh();
        }
    }
    if let Some(record) = &record {
        // Without the record, the next run only takes longer.
        let _ = replace_file(record, &serde_json::to_vec(&now)?);
    }
    Ok(notice)
}

/// A quick look at what has changed since `checked`. It takes a link into an unchanged directory for one that leads outside.
fn may_have_new_links(site: &Site, index: &Index, checked: Time) -> bool {
    if checked == Time::default() {
        return true;
    }
    // A clone of this repository changes none of its directories. But it links every object, so a few of them tell.
    let objects = site.git_directory.as_ref().map(|directory| directory.join("objects"));
    let mut samples = SAMPLED_OBJECT_DIRECTORIES;
    let mut files = Vec::new();
    for (directory, last_change, first_seen) in index.times() {
        let is_of_objects = directory.parent() == objects.as_deref();
        let is_sample = is_of_objects && (samples > 0 || directory.ends_with("pack"));
        samples = samples.saturating_sub(is_of_objects.into());
        // The files of a directory that was moved here keep their own times.
        let is_new = first_seen > checked;
        if (is_new || is_sample || !last_change.is_surely_before(checked)) && site.scope.can_write(directory) {
            let has_changed = |(_, status): &Linked| is_new || !Time::of_change(status).is_surely_before(checked);
            files.extend(linked_files(directory).into_iter().filter(has_changed));
        }
    }
    !with_names_elsewhere(site, files).is_empty()
}

/// The files in `directory` that have several names, and that this user could write.
fn linked_files(directory: &Path) -> Vec<Linked> {
    let user = geteuid().as_raw();
    let is_linked = |status: &FileStat| status.st_nlink > 1 && (status.st_uid == user || status.st_mode & 0o022 != 0);
    let linked = files_in(directory).into_iter().filter(|(_, status)| is_linked(status));
    linked.map(|(name, status)| (directory.join(name), status)).collect()
}

/// Those of the `files` that have a name which is not among them, and that the owner has not named with `--allow-write`.
fn with_names_elsewhere(site: &Site, mut files: Vec<Linked>) -> Vec<Linked> {
    let mut names = HashMap::new();
    for (_, status) in &files {
        *names.entry((status.st_dev, status.st_ino)).or_insert(0) += 1;
    }
    let own: Vec<PathBuf> = site.git_directory.iter().cloned().chain([site.scope.project().to_owned()]).collect();
    files.retain(|(path, status)| {
        let is_guarded = (is_in(path, &own) || is_of_a_package(path)) && !is_in(path, &site.scope.allowed);
        is_guarded && names[&(status.st_dev, status.st_ino)] < status.st_nlink
    });
    files
}

fn copy_all(site: &Site, files: &[Linked]) -> Result<String> {
    let shown = |path: &Path| visible(&path.to_string_lossy());
    let cannot = |path: &Path| {
        format!(
            "{} is a hard link, so the command could change a file outside the project, and it cannot be replaced by a \
             copy. Remove it, or allow that with --allow-write and its directory",
            shown(path)
        )
    };
    let bytes: u64 = files.iter().map(|(_, status)| status.st_size.cast_unsigned()).sum();
    let (largest, _) = files.iter().max_by_key(|(_, status)| status.st_size).context("there is no file to copy")?;
    let disk = statvfs(site.scope.project())?;
    #[allow(clippy::useless_conversion, reason = "the count has another type on macOS")]
    let free = u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size());
    ensure!(bytes <= MOST_BYTES.min(free / 2), "{}: the copies would take {} MiB", cannot(largest), bytes >> 20);

    // Runs that start together would use the same name for their unfinished copies.
    let lock = File::create(site.project_directory.join("links.lock"))?;
    lock.lock()?;
    for (path, _) in files {
        match copy_in_place(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            copied => copied.with_context(|| cannot(path))?,
        }
    }
    Ok(format!(
        "hard links to files outside the project are now copies, so that the command cannot change those files \
         (links: {}, such as {})",
        files.len(),
        shown(largest)
    ))
}

fn copy_in_place(path: &Path) -> io::Result<()> {
    let entry = Entry::at(path)?;
    let original = entry.open()?;
    let metadata = original.metadata()?;
    // Builds go by the time, and Python's compiled files do.
    entry.replace(original, metadata.mode(), Some(metadata.modified()?))
}
