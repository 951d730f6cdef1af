//! Which mount provides which path, and the links that lead to them.
//!
//! Every mount is at the real path of what it shows. The owner may know that by another path, so links are made again.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use sandbox::writable::{Resolved, resolve};

/// Every view has its own, and the machine's never take their place.
const ALWAYS_PRIVATE: [&str; 4] = ["/", "/dev", "/run", "/tmp"];

/// Of two kinds for one path, the earlier wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Writable,
    /// The owner's directory, with the command's changes kept apart.
    Overlay,
    /// Read-only, as a flag or a profile asks.
    Asked,
    /// A kept directory of the command's own, in the place of the owner's.
    Private,
    /// An overlay if it lies in a private directory, and otherwise read-only.
    Programs,
    ReadOnly,
}

pub struct Request {
    pub spelled: PathBuf,
    pub real: PathBuf,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Layout {
    pub mounts: BTreeMap<PathBuf, Kind>,
    /// Each link, with the real path that it leads to.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The private directories, each as the owner spells it and by its real path.
    spellings: Vec<(PathBuf, PathBuf)>,
}

impl Layout {
    pub fn new(mut requests: Vec<Request>) -> Self {
        let mut layout = Self::default();
        requests.sort_by_cached_key(|request| (request.real.components().count(), request.kind));
        requests.iter().for_each(|request| layout.add(request));
        requests.sort_by_cached_key(|request| request.spelled.components().count());
        requests.iter().filter(|request| request.spelled != request.real).for_each(|it| layout.link(&it.spelled));
        layout
    }

    fn add(&mut self, Request { spelled, real, kind }: &Request) {
        if ALWAYS_PRIVATE.iter().any(|own| real == Path::new(own)) || real.starts_with("/proc") {
            return;
        }
        let kind = match (*kind, self.provider(real).map(|(_, above)| above)) {
            (_, Some(Kind::Writable)) => return,
            (Kind::Writable, _) => Kind::Writable,
            (_, Some(Kind::Overlay)) => return,
            (Kind::Overlay, _) | (Kind::Programs, Some(Kind::Private)) => Kind::Overlay,
            (_, Some(Kind::Asked)) | (Kind::Private, Some(Kind::Private)) => return,
            (Kind::Private, _) => Kind::Private,
            (_, Some(Kind::ReadOnly)) => return,
            (Kind::Asked, _) => Kind::Asked,
            (Kind::Programs | Kind::ReadOnly, _) => Kind::ReadOnly,
        };
        if !self.mounts.contains_key(real) {
            self.mounts.insert(real.clone(), kind);
            self.spellings.extend((kind == Kind::Private).then(|| (spelled.clone(), real.clone())));
        }
    }

    /// Makes `spelled` lead where it does outside.
    pub fn link(&mut self, spelled: &Path) {
        let Resolved { real, links } = resolve(spelled);
        for link in links {
            if self.provider(&link).is_none() {
                let leads_to = resolve(&link).real;
                self.links.insert(link, leads_to);
            }
        }
        // The link is the whole path. If `~/.cargo` were one, the command could keep nothing of its own in there.
        let inside = self.inside(spelled);
        if inside != real && self.private_directory_of(&inside).is_some() {
            self.links.insert(inside, real);
        }
    }

    /// The deepest mount that `inside` is or lies in.
    pub fn provider<'a>(&self, inside: &'a Path) -> Option<(&'a Path, Kind)> {
        inside.ancestors().find_map(|above| Some((above, *self.mounts.get(above)?)))
    }

    /// The private directory that holds the entry at `inside`, unless a link of ours leads out of it.
    pub fn private_directory_of<'a>(&self, inside: &'a Path) -> Option<&'a Path> {
        let (directory, kind) = self.provider(inside)?;
        let is_linked = inside.ancestors().any(|above| self.links.contains_key(above));
        (kind == Kind::Private && !is_linked).then_some(directory)
    }

    /// Where the command looks for the entry that the owner calls `spelled`. A private directory has none of the owner's
    /// links.
    pub fn inside(&self, spelled: &Path) -> PathBuf {
        let in_private = |(known_as, real): &(PathBuf, PathBuf)| {
            let rest = spelled.strip_prefix(known_as).or_else(|_| spelled.strip_prefix(real)).ok()?;
            rest.components().all(|part| part != Component::ParentDir).then(|| real.iter().chain(rest).collect())
        };
        self.spellings.iter().find_map(in_private).unwrap_or_else(|| match spelled.parent().zip(spelled.file_name()) {
            Some((parent, name)) => resolve(parent).real.join(name),
            None => resolve(spelled).real,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::Kind::*;
    use super::*;
    use crate::testing::TestHome;

    fn layout(root: &TestHome, requests: &[(&str, Kind)]) -> Layout {
        let request = |(path, kind): &(&str, Kind)| {
            let spelled = root.path(path);
            Request { real: resolve(&spelled).real, spelled, kind: *kind }
        };
        Layout::new(requests.iter().map(request).collect())
    }

    #[test]
    fn a_mount_is_left_out_where_one_above_it_serves() {
        let root = TestHome::new();
        let cases = [
            ("opt", ReadOnly, Some(ReadOnly)),
            ("opt/bin", Programs, None),
            ("opt/cargo", Private, Some(Private)),
            ("opt/cargo/bin", Programs, Some(Overlay)),
            ("home", Private, Some(Private)),
            ("home/.cache", Private, None),
            ("home/.nvm", Overlay, Some(Overlay)),
            ("home/.nvm/bin", Programs, None),
            ("home/repository", Asked, Some(Asked)),
            ("home/repository/bin", Programs, None),
            ("home/repository/project", Writable, Some(Writable)),
            ("home/repository/project/.venv", Overlay, None),
            ("/tmp", Programs, None),
            ("/proc/1", Asked, None),
        ];
        let layout = layout(&root, &cases.map(|(path, kind, _)| (path, kind)));
        for (path, _, expected) in cases {
            assert_eq!(layout.mounts.get(&root.path(path)).copied(), expected, "{path}");
        }
    }

    #[test]
    fn a_link_in_the_home_is_made_for_the_whole_path_and_any_other_as_it_is() {
        let root = TestHome::new();
        root.write("var/home/me/file", "");
        root.write("data/cargo/registry/file", "");
        symlink("var/home", root.path("home")).unwrap();
        symlink(root.path("data/cargo"), root.path("var/home/me/.cargo")).unwrap();
        let layout = layout(&root, &[("home/me", Private), ("home/me/.cargo/registry", Overlay)]);
        let expected = [("home", "var/home"), ("var/home/me/.cargo/registry", "data/cargo/registry")];
        assert_eq!(layout.links, expected.map(|(link, real)| (root.path(link), root.path(real))).into());
        let config = layout.inside(&root.path("home/me/.cargo/config.toml"));
        assert_eq!(layout.private_directory_of(&config), Some(root.path("var/home/me").as_path()));
    }
}
