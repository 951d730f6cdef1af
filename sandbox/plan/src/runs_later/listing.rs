//! The entries of the project's index at which a survey starts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use super::scope::Scope;
use crate::index::{Index, Kind};
use places::key_files::is_key_file;

#[derive(Default)]
pub struct Listing {
    /// Whatever is called `.git` or `HEAD`, or has the first name of a place.
    pub entries: Vec<PathBuf>,
    /// The links with the name of a file that holds keys.
    pub key_links: Vec<PathBuf>,
}

impl Listing {
    pub fn of(index: &Index, scope: &Scope) -> Self {
        let places = scope.places();
        let mut names: Vec<&OsStr> = places.iter().filter_map(|place| place.iter().next()).collect();
        names.extend([".git", "HEAD"].map(OsStr::new));

        // Most entries of a large project are told apart by this alone.
        let initial = |name: &OsStr| name.as_encoded_bytes().first().map(u8::to_ascii_lowercase);
        let initials: BTreeSet<Option<u8>> = names.iter().map(|name| initial(name)).collect();

        let mut listing = Self::default();
        for (directory, name, kind) in index.entries() {
            if initials.contains(&initial(name)) && names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)) {
                listing.entries.push(directory.join(name));
            } else if kind == Kind::Link && is_key_file(&directory.join(name)) {
                listing.key_links.push(directory.join(name));
            }
        }
        // The index has every hidden file, but not the other names that a profile may add.
        let added = places.iter().filter(|place| scope.watched.iter().any(|watched| watched.ends_with(place)));
        for name in added.filter(|place| place.iter().count() == 1 && !place.to_string_lossy().starts_with('.')) {
            let everywhere = index.directories().map(|directory| directory.join(name));
            listing.entries.extend(everywhere.filter(|path| path.symlink_metadata().is_ok()));
        }
        listing.entries.sort();
        listing
    }
}
