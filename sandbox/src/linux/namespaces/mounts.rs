//! The kernel's mount calls. They work on descriptors, so no path is looked up twice, and none through a link.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use libc::{c_long, c_uint};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{SFlag, fstat};

/// Which mounts a copy or a change takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    One,
    WithThoseBelow,
}

/// A handle to `path` itself, even if that is a link. A link on the way is `ELOOP`.
pub(super) fn open_at(directory: impl AsFd, path: &Path) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    openat2(directory, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

pub(super) fn open(path: &Path) -> nix::Result<OwnedFd> {
    open_at(AT_FDCWD, path)
}

pub(super) fn kind_of(handle: impl AsFd) -> nix::Result<SFlag> {
    Ok(SFlag::from_bits_truncate(fstat(handle)?.st_mode) & SFlag::S_IFMT)
}

/// A name for `handle`, for the calls that take no descriptor.
pub(super) fn path_of(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

/// A bind mount of `source` that is attached nowhere yet. Later mounts outside do not show in it.
pub(super) fn copy(source: &OwnedFd, depth: Depth, is_writable: bool) -> nix::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | at_flags(depth);
    // SAFETY: the path is a C string, and the rest are integers.
    let copy = owned(unsafe { libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags) })?;
    set_attributes(&copy, depth, if is_writable { 0 } else { libc::MOUNT_ATTR_RDONLY })?;
    Ok(copy)
}

pub(super) fn make_read_only(mount: &OwnedFd) -> nix::Result<()> {
    set_attributes(mount, Depth::One, libc::MOUNT_ATTR_RDONLY)
}

/// A new file system that is attached nowhere yet. An option with an empty value is a flag.
pub(super) fn create(kind: &CStr, options: &[(&CStr, &str)]) -> nix::Result<OwnedFd> {
    // SAFETY: the name is a C string.
    let context = owned(unsafe { libc::syscall(libc::SYS_fsopen, kind.as_ptr(), libc::FSOPEN_CLOEXEC) })?;
    let configure = |command: c_uint, key: Option<&CStr>, value: Option<&CStr>| {
        let [key, value] = [key, value].map(|text| text.map_or(std::ptr::null(), CStr::as_ptr));
        // SAFETY: each pointer is null or a C string that outlives the call.
        Errno::result(unsafe { libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), command, key, value, 0) })
    };
    for (key, value) in options {
        let value = CString::new(*value).map_err(|_| Errno::EINVAL)?;
        match value.is_empty() {
            true => configure(libc::FSCONFIG_SET_FLAG, Some(key), None)?,
            false => configure(libc::FSCONFIG_SET_STRING, Some(key), Some(&value))?,
        };
    }
    configure(libc::FSCONFIG_CMD_CREATE, None, None)?;
    let attributes = libc::MOUNT_ATTR_NOSUID;
    // SAFETY: the call takes integers.
    owned(unsafe { libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), libc::FSMOUNT_CLOEXEC, attributes) })
}

pub(super) fn tmpfs(mode: &str) -> nix::Result<OwnedFd> {
    create(c"tmpfs", &[(c"mode", mode)])
}

pub(super) fn attach(mount: &OwnedFd, target: &OwnedFd) -> nix::Result<()> {
    let (from, to, empty) = (mount.as_raw_fd(), target.as_raw_fd(), c"".as_ptr());
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    // SAFETY: both paths are C strings, and the rest are integers.
    Errno::result(unsafe { libc::syscall(libc::SYS_move_mount, from, empty, to, empty, flags) }).map(drop)
}

/// The number of the mount that `handle` is in, and whether `handle` is that mount's root.
pub(super) fn mount_of(handle: &OwnedFd) -> nix::Result<(u64, bool)> {
    // SAFETY: the struct is all integers.
    let mut status: libc::statx = unsafe { std::mem::zeroed() };
    let (flags, wanted) = (libc::AT_EMPTY_PATH, libc::STATX_MNT_ID);
    // SAFETY: the path is a C string, and the kernel writes one `statx`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_statx, handle.as_raw_fd(), c"".as_ptr(), flags, wanted, &raw mut status)
    })?;
    Ok((status.stx_mnt_id, status.stx_attributes & libc::STATX_ATTR_MOUNT_ROOT as u64 != 0))
}

fn set_attributes(mount: &OwnedFd, depth: Depth, attributes: u64) -> nix::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes | libc::MOUNT_ATTR_NOSUID,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    let (mount, size) = (mount.as_raw_fd(), size_of::<libc::mount_attr>());
    // SAFETY: the path is a C string, and the kernel reads one `mount_attr`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), at_flags(depth), &raw const change, size)
    })
    .map(drop)
}

fn at_flags(depth: Depth) -> c_uint {
    let recursive = if depth == Depth::WithThoseBelow { libc::AT_RECURSIVE } else { 0 };
    (libc::AT_EMPTY_PATH | recursive).cast_unsigned()
}

fn owned(returned: c_long) -> nix::Result<OwnedFd> {
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
    Errno::result(returned).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}
