//! Keeping covers in place, and telling `exec` what changes in the directories that it watches.
//!
//! This is done here and not in `exec`, since Ctrl-Z stops `exec` while the command's background processes go on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::stat::{Mode, SFlag, fstat, mkdirat};

use super::mounts::{self, Depth};
use super::root::Root;
use crate::view::{Bind, Event};

const MOST_PENDING_CHANGES: usize = 4096;
const APPEARS: AddWatchFlags = AddWatchFlags::IN_CREATE.union(AddWatchFlags::IN_MOVED_TO);
const CHANGES: AddWatchFlags =
    APPEARS.union(AddWatchFlags::IN_CLOSE_WRITE).union(AddWatchFlags::IN_DELETE).union(AddWatchFlags::IN_MOVED_FROM);
const MASK_ADD: AddWatchFlags = AddWatchFlags::from_bits_retain(libc::IN_MASK_ADD);
const TOO_MANY_WATCHES: &str = "cannot watch for changes. Close a program that watches many files, or raise \
    fs.inotify.max_user_watches and fs.inotify.max_user_instances";

pub(super) struct Covers {
    /// By their targets, so a directory comes before what is in it.
    covers: BTreeMap<PathBuf, Cover>,
    inotify: Inotify,
    /// One directory can be at several paths inside.
    watched: HashMap<WatchDescriptor, BTreeSet<PathBuf>>,
    /// The watched directories whose changes `exec` has asked for.
    reported: BTreeSet<PathBuf>,
    /// The targets of the writable covers of files, by their source's watched directory outside and its name there.
    sources: HashMap<(WatchDescriptor, OsString), PathBuf>,
    /// Each by its device and inode.
    pinned: HashSet<(u64, u64)>,
    pins_made: usize,
    /// The events that `exec` has yet to get.
    pub pending: BTreeSet<Event>,
}

struct Cover {
    bind: Bind,
    /// The number of the mount that was made for it last.
    mount: Option<u64>,
}

impl Covers {
    pub fn new() -> Result<Self> {
        Ok(Self {
            covers: BTreeMap::new(),
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).context(TOO_MANY_WATCHES)?,
            watched: HashMap::new(),
            reported: BTreeSet::new(),
            sources: HashMap::new(),
            pinned: HashSet::new(),
            pins_made: 0,
            pending: BTreeSet::new(),
        })
    }

    /// Readable when [`Self::read_changes`] has work.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    pub fn add(&mut self, root: &Root, bind: Bind) -> Result<()> {
        let target = bind.target.clone();
        if bind.is_writable {
            self.watch_source(root, &bind)?;
        }
        self.covers.insert(target.clone(), Cover { bind, mount: None });
        self.put_in_place(root, &target).map(drop)
    }

    pub fn report_changes_in(&mut self, root: &Root, directory: PathBuf) -> Result<()> {
        self.watch(&root.open(&directory)?, &directory, CHANGES)?;
        self.reported.insert(directory);
        Ok(())
    }

    /// Returns whether every cover is in place.
    pub fn read_changes(&mut self, root: &Root) -> bool {
        let (mut touched, mut outdated) = (BTreeSet::new(), BTreeSet::new());
        for event in self.inotify.read_events().unwrap_or_default() {
            if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                self.pending.insert(Event::Overflow);
                touched.extend(self.covers.keys().cloned());
            }
            let Some(name) = &event.name else { continue };
            if event.mask.intersects(APPEARS) {
                outdated.extend(self.sources.get(&(event.wd, name.clone())).cloned());
            }
            for directory in self.watched.get(&event.wd).into_iter().flatten() {
                let path = directory.join(name);
                let from_here = self.covers.range(path.clone()..).map(|(target, _)| target);
                touched.extend(from_here.take_while(|target| target.starts_with(&path)).cloned());
                if self.reported.contains(directory) {
                    let has_room = self.pending.len() < MOST_PENDING_CHANGES;
                    self.pending.insert(if has_room { Event::Changed(path) } else { Event::Overflow });
                }
            }
        }
        for target in outdated {
            // If this fails, the cover is treated as any other that was lost.
            if self.renew(root, &target).is_err() {
                touched.insert(target);
            }
        }
        if !touched.is_empty() {
            // A directory that was made anew can have the inode number of the one that it replaces.
            self.pinned.clear();
        }
        let mut are_in_place = true;
        for target in touched {
            match self.put_in_place(root, &target) {
                Ok(false) => {}
                Ok(true) => drop(self.pending.insert(Event::CoveredAgain(target))),
                Err(error) => {
                    self.pending.insert(Event::NotCovered(target, format!("{error:#}")));
                    are_in_place = false;
                }
            }
        }
        are_in_place
    }

    fn watch_source(&mut self, root: &Root, bind: &Bind) -> Result<()> {
        let is_file = root.open_outside(&bind.source).and_then(mounts::kind_of) == Ok(SFlag::S_IFREG);
        let Some((directory, name)) = bind.source.parent().zip(bind.source.file_name()).filter(|_| is_file) else {
            return Ok(());
        };
        let watch =
            self.inotify.add_watch(mounts::path_of(&root.open_outside(directory)?).as_str(), APPEARS | MASK_ADD);
        self.sources.insert((watch.context(TOO_MANY_WATCHES)?, name.to_owned()), bind.target.clone());
        Ok(())
    }

    /// Shows the file that has replaced a cover's source. The kernel mounts nothing on top of a deleted file.
    fn renew(&mut self, root: &Root, target: &Path) -> Result<()> {
        if let Some(handle) = open_if_there(root, target)?
            && self.covers.get(target).and_then(|cover| cover.mount) == Some(mounts::mount_of(&handle)?.0)
        {
            umount2(mounts::path_of(&handle).as_str(), MntFlags::MNT_DETACH)?;
        }
        self.put_in_place(root, target).map(drop)
    }

    /// Returns whether a mount had to be made.
    fn put_in_place(&mut self, root: &Root, target: &Path) -> Result<bool> {
        // From the top down, and before the mount, so that no replacement falls between the two.
        let mut directories = Vec::new();
        for path in target.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            let Some(directory) = open_if_there(root, path)? else { return Ok(false) };
            self.watch(&directory, path, APPEARS)?;
            directories.push(directory);
        }
        if !self.mount_over(root, target)? {
            return Ok(false);
        }
        for directory in &directories {
            self.pin(root, directory).context("cannot keep a directory above it from being renamed")?;
        }
        Ok(true)
    }

    fn mount_over(&mut self, root: &Root, target: &Path) -> Result<bool> {
        let cover = self.covers.get_mut(target).context("it has no cover")?;
        let Some(handle) = open_if_there(root, target)? else { return Ok(false) };
        let (mount, is_its_root) = mounts::mount_of(&handle)?;
        if is_its_root && cover.mount == Some(mount) {
            return Ok(false);
        }
        let source = match root.copy_source(&cover.bind) {
            Err(Errno::ENOENT) if cover.bind.source == target => return Ok(false),
            source => source?,
        };
        let is_directory = |handle| mounts::kind_of(handle).map(|kind| kind == SFlag::S_IFDIR);
        // A directory in the place of a file, as a virtual environment named `.env`, is not what the cover was for.
        if cover.mount.is_some() && is_directory(&source)? != is_directory(&handle)? {
            return Ok(false);
        }
        match mounts::attach(&source, &handle) {
            // It was replaced once more, and an event for that follows.
            Err(Errno::ENOENT) => return Ok(false),
            attached => attached?,
        }
        cover.mount = Some(mounts::mount_of(&source)?.0);
        Ok(true)
    }

    fn watch(&mut self, directory: &OwnedFd, path: &Path, changes: AddWatchFlags) -> Result<()> {
        let watch = self.inotify.add_watch(mounts::path_of(directory).as_str(), changes | MASK_ADD);
        self.watched.entry(watch.context(TOO_MANY_WATCHES)?).or_default().insert(path.to_owned());
        Ok(())
    }

    /// Keeps the command from renaming `directory`, which would carry a cover away from the path that is watched.
    ///
    /// The kernel refuses to rename what is a mount point anywhere in the namespace. So the directory becomes one in a
    /// hidden place. A mount at its own path would do the same, but `git mv` could then move no file in or out of it.
    fn pin(&mut self, root: &Root, directory: &OwnedFd) -> Result<()> {
        let status = fstat(directory)?;
        if mounts::mount_of(directory)?.1 || !self.pinned.insert((status.st_dev, status.st_ino)) {
            return Ok(());
        }
        self.pins_made += 1;
        let name = PathBuf::from(self.pins_made.to_string());
        mkdirat(&root.hidden, &name, Mode::S_IRWXU)?;
        let place = mounts::open_at(&root.hidden, &name)?;
        let empty = mounts::copy(&place, Depth::One, false)?;
        // A directory with one of the machine's own mounts below it can only be copied whole.
        let copy = mounts::copy(directory, Depth::One, false)
            .or_else(|_| mounts::copy(directory, Depth::WithThoseBelow, false))?;
        mounts::attach(&copy, &place)?;
        Ok(mounts::attach(&empty, &copy)?)
    }
}

fn open_if_there(root: &Root, path: &Path) -> nix::Result<Option<OwnedFd>> {
    match root.open(path) {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EACCES) => Ok(None),
        opened => opened.map(Some),
    }
}
