//! What a command sees of the machine, in a mount namespace of its own. A path that no mount provides does not exist.
//!
//! Every view also has a private `/tmp`, `/var/tmp`, `/run`, `/proc` and `/dev`. The rest of its root is read-only.
//!
//! No path here may lead through a symbolic link, since a confined command could have made that link. Such a path
//! fails. A link at the very end of a path is itself what is mounted, or mounted on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct View {
    /// In any order. A mount is made after those that lie above its target.
    pub mounts: Vec<Mount>,
    /// Unix sockets of programs outside, or directories of them, that the command may connect to.
    #[serde(skip)]
    pub sockets: Vec<PathBuf>,
    #[serde(skip)]
    pub working_directory: PathBuf,
}

/// The target of each kind but a cover and a layer is created if it is missing, with the directories above it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    /// A file or directory of the machine.
    Bind(Bind),
    Overlay(Overlay),
    Layer(Layer),
    /// An empty directory, in memory.
    Tmpfs(#[serde(with = "any_path")] PathBuf),
    /// A symbolic link. If something is at `target` already, that stays.
    Link {
        #[serde(with = "any_path")]
        target: PathBuf,
        #[serde(with = "any_path")]
        leads_to: PathBuf,
    },
    /// A bind that hides or guards what is at its target, and is left out for as long as nothing is there.
    ///
    /// The command can rename neither the target nor a directory above it. The kernel drops a mount whose target is
    /// replaced from outside, and a cover is then made again at once.
    ///
    /// A writable cover of a file shares that file, and so also follows when its source is replaced. Its target is bare
    /// for that moment.
    Cover(Bind),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    /// A path outside.
    #[serde(with = "any_path")]
    pub source: PathBuf,
    /// A path inside.
    #[serde(with = "any_path")]
    pub target: PathBuf,
    pub is_writable: bool,
}

/// A directory that the command can change, while the original stays as it is. It has the same path inside as outside.
///
/// Overlays with the same `upper` are parts of one file system, which is much quicker to make than one for each. If
/// `upper` cannot be used, as on NFS, the changes are kept in memory. If `lower` cannot, the target is read-only.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    #[serde(with = "any_path")]
    pub lower: PathBuf,
    /// An existing directory, where the changes are kept. Only one run at a time may use it.
    #[serde(with = "any_path")]
    pub upper: PathBuf,
    /// An existing directory for the kernel's own use, on the file system of `upper`.
    #[serde(with = "any_path")]
    pub work: PathBuf,
    /// `lower`, or a directory in it. Nothing else of `lower` is shown.
    #[serde(with = "any_path")]
    pub target: PathBuf,
}

/// Further entries for a directory of the view. If the command can write that directory, they are links that are made
/// in it, so it must not be one of the machine's own.
///
/// A layer is left out if there is no such directory, or if the kernel refuses, as where the machine has a mount below it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// A directory inside, whose mount is nearer to the root than `target`.
    #[serde(with = "any_path")]
    pub source: PathBuf,
    #[serde(with = "any_path")]
    pub target: PathBuf,
}

/// What happens to a view's files while the command runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Event {
    /// The target of a cover was replaced from outside, and was in the open for a moment.
    CoveredAgain(#[serde(with = "any_path")] PathBuf),
    /// The same, but the cover could not be made again. So the command has been killed.
    NotCovered(#[serde(with = "any_path")] PathBuf, String),
    /// An entry of a watched directory was created, written, renamed or removed, from inside or from outside.
    Changed(#[serde(with = "any_path")] PathBuf),
    /// There were too many changes to name each.
    Overflow,
}

impl View {
    /// Adds a cover, in the place of any earlier cover of the same target.
    pub fn cover(&mut self, cover: Bind) {
        self.mounts.retain(|mount| !matches!(mount, Mount::Cover(earlier) if earlier.target == cover.target));
        self.mounts.push(Mount::Cover(cover));
    }
}

impl Mount {
    pub fn target(&self) -> &Path {
        match self {
            Self::Bind(Bind { target, .. })
            | Self::Cover(Bind { target, .. })
            | Self::Overlay(Overlay { target, .. })
            | Self::Layer(Layer { target, .. })
            | Self::Tmpfs(target)
            | Self::Link { target, .. } => target,
        }
    }
}

impl Bind {
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), is_writable: false }
    }

    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), is_writable: true }
    }
}

/// serde's own form of a path takes only UTF-8, and a file may have any name.
pub mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
