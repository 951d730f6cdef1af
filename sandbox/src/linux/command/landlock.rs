//! The command's Landlock rules: files, sockets, signals and ports.
//!
//! Landlock also keeps the command from the memory, environment and descriptors of every process outside.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, BitFlags, RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags, path_beneath_rules,
};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::kernel;
use crate::grants::{Grants, Network};
use crate::linux::landlock::{Rights, supported};
use crate::linux::namespaces::{Namespaces, PRIVATE};
use crate::view::{Bind, Mount, View};

const RIGHTS: Rights = Rights {
    read: make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute}),
    write: make_bitflags!(AccessFs::{
        WriteFile | Truncate | MakeReg | MakeDir | MakeSym | MakeFifo | MakeSock | RemoveFile | RemoveDir | Refer
    }),
};
const USE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});
/// For semaphores. With no `ReadDir`, the names of other programs' files there stay unknown.
const USE_SHARED_MEMORY: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});

/// `/dev/pts` is not here, since the owner's other terminals are in it. See `terminals.rs`.
const DEVICES: [&str; 8] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts/ptmx"];
/// Where a user's name is looked up, on a machine that has its users in a directory service.
const USER_DATABASE_SOCKETS: [&str; 2] = ["/var/lib/sss/pipes/nss", "/run/systemd/userdb"];

/// The rules of a command that has no namespaces.
pub(super) fn ruleset(grants: &Grants) -> Result<OwnedFd> {
    let rules = crate::linux::landlock::ruleset(grants, &RIGHTS, Scope::from_all(ABI::V6))?
        .add_rules(path_beneath_rules(DEVICES, USE_DEVICE))?
        .add_rules(path_beneath_rules(["/dev/shm"], USE_SHARED_MEMORY))?
        .add_rules(path_beneath_rules(USER_DATABASE_SOCKETS, AccessFs::ResolveUnix))?;
    finish(rules)
}

/// Rules that allow what a view that is built shows, and nothing that a descriptor or a link could lead to outside it.
pub(super) fn ruleset_for_view(namespaces: &Namespaces, view: &View) -> Result<Option<OwnedFd>> {
    if !kernel::has_usable_landlock() {
        return Ok(None);
    }
    let inside = |path: &Path| namespaces.path_from_outside(path);
    let mut grants = Grants {
        // After an upgrade, a desk is started from the running file, which is then in no directory of the view.
        read: vec![crate::binary::RUNNING.into()],
        list: vec![inside("/".as_ref())],
        write: PRIVATE.iter().map(|directory| inside(directory.as_ref())).collect(),
        sockets: view.sockets.iter().map(|socket| inside(socket)).collect(),
        network: Network::Open,
        ..Grants::default()
    };
    for mount in &view.mounts {
        match mount {
            Mount::Bind(Bind { target, is_writable: false, .. }) => grants.read.push(inside(target)),
            Mount::Bind(_) | Mount::Overlay(_) | Mount::Tmpfs(_) => grants.write.push(inside(mount.target())),
            // These have the rights of the directory that they are in.
            Mount::Link { .. } | Mount::Cover(_) | Mount::Layer(_) => {}
        }
    }
    let rules = crate::linux::landlock::ruleset(&grants, &RIGHTS, supported(Scope::from_all(ABI::V6)))?
        .add_rules(path_beneath_rules([inside("/dev".as_ref())], USE_DEVICE))?;
    finish(rules).map(Some)
}

fn finish(mut rules: RulesetCreated) -> Result<OwnedFd> {
    for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
        rules = allow_reopening(rules, stream)?;
    }
    Option::from(rules).context("the kernel made no Landlock rules")
}

/// Scripts write to `/dev/stderr`, which opens the terminal or the file anew. A pipe needs no rule.
fn allow_reopening(rules: RulesetCreated, stream: BorrowedFd<'_>) -> Result<RulesetCreated> {
    let is_linked_file = {
        let metadata = File::from(stream.try_clone_to_owned()?).metadata()?;
        metadata.is_file() && metadata.nlink() > 0
    };
    let mode = OFlag::from_bits_retain(fcntl(stream, FcntlArg::F_GETFL)?) & OFlag::O_ACCMODE;
    let access = if stream.is_terminal() {
        USE_DEVICE
    } else if !is_linked_file {
        return Ok(rules);
    } else if mode == OFlag::O_RDONLY {
        AccessFs::ReadFile.into()
    } else {
        AccessFs::WriteFile | AccessFs::Truncate
    };
    Ok(rules.add_rules(path_beneath_rules([format!("/proc/self/fd/{}", stream.as_raw_fd())], access))?)
}
