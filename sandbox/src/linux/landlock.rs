//! Which files each process can reach. Older kernels enforce the part that they know.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};

use crate::walls::{FileWall, VaultAccess};

pub(super) const NEWEST: ABI = ABI::V10;

/// Libraries that the resolver loads, its configuration, and the system's certificates.
const SYSTEM: &[&str] = &["/etc", "/usr", "/lib", "/lib64", "/nix/store", "/var/lib/ca-certificates", "/dev/urandom"];
/// Files that often link to another directory, where they are replaced as the network changes.
const RESOLVER_FILES: &[&str] = &["/etc/resolv.conf", "/etc/hosts"];
pub(super) const RESOLVER_SOCKETS: &[&str] = &["/run/systemd/resolve", "/run/nscd", "/run/avahi-daemon"];

pub(super) fn deny_everything() -> Result<FileWall> {
    let ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.handle_access(AccessNet::from_all(NEWEST))?;
    enforce(with_scopes(ruleset, Scope::from_all(NEWEST))?.create()?)
}

pub(super) fn vault(access: &VaultAccess) -> Result<FileWall> {
    let read = make_bitflags!(AccessFs::{ReadFile | ReadDir});
    let write = read
        | make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | MakeDir | MakeSock | RemoveFile | RemoveDir | Refer | ResolveUnix});
    // Abstract sockets stay reachable: some session buses listen on one.
    let ruleset =
        with_scopes(Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?, Scope::Signal.into())?.create()?;
    enforce(
        ruleset
            .add_rules(path_beneath_rules(SYSTEM, read))?
            .add_rules(path_beneath_rules(RESOLVER_FILES.iter().filter_map(real_directory), read))?
            .add_rules(path_beneath_rules(&access.read, read))?
            .add_rules(path_beneath_rules([&access.state], write))?
            .add_rules(path_beneath_rules(RESOLVER_SOCKETS, AccessFs::ResolveUnix))?
            .add_rules(path_beneath_rules(&access.sockets, AccessFs::ResolveUnix))?,
    )
}

/// The version that a kernel reports does not tell: RHEL 9.7's reports 6, and rejects the signal scope.
pub(super) fn has_scope(scope: Scope) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(scope);
    ruleset.and_then(Ruleset::create).is_ok()
}

/// Adds those of `wanted` that this kernel has.
fn with_scopes(ruleset: Ruleset, wanted: BitFlags<Scope>) -> Result<Ruleset> {
    Ok(wanted.iter().filter(|scope| has_scope(*scope)).try_fold(ruleset, Ruleset::scope)?)
}

fn real_directory(file: impl AsRef<Path>) -> Option<PathBuf> {
    Some(file.as_ref().canonicalize().ok()?.parent()?.to_owned())
}

fn enforce(ruleset: RulesetCreated) -> Result<FileWall> {
    Ok(match ruleset.restrict_self().context("cannot apply Landlock")?.ruleset {
        RulesetStatus::FullyEnforced => FileWall::Full,
        RulesetStatus::PartiallyEnforced => FileWall::Partial,
        RulesetStatus::NotEnforced => FileWall::Missing,
    })
}
