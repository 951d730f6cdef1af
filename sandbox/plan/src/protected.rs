//! The paths that no grant may open: those in the table of sensitive places, and those that this user's setup adds.

use std::path::{Path, PathBuf};

use anyhow::Result;
use places::Holds;
use sandbox::OutOfReach;
use sandbox::writable::{Resolved, is_within, resolve};
use serde::{Deserialize, Serialize};

use crate::environment::Environment;

const CACHES: &str = "XDG_CACHE_HOME";
const HOLDS_STORE: &str = "holds mcp-warden's store or config";
const HOLDS_KEYS: &str = "holds keys";
const LEADS_OUTSIDE: &str = "leads to programs outside, or to their keys";

/// Where the vault of a run keeps its config and store. Empty if that vault is a service's, out of this user's reach.
/// The default places are protected in any case.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OwnFiles {
    pub config_dir: Option<PathBuf>,
    /// The config file, the state directory and the store's key file, each of which may lie elsewhere.
    pub others: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct ProtectedPath {
    /// The path as the user knows it, with its links.
    pub path: PathBuf,
    /// Completes a sentence that starts with the path.
    pub reason: &'static str,
    resolved: Resolved,
    can_be_read: bool,
}

impl ProtectedPath {
    pub fn real(&self) -> &Path {
        &self.resolved.real
    }

    pub fn holds_store(&self) -> bool {
        self.reason == HOLDS_STORE
    }
}

pub struct Protected(Vec<ProtectedPath>);

impl Protected {
    pub fn find(own_files: &OwnFiles, user_home: &Path, project: &Path, environment: &Environment) -> Result<Self> {
        // A cache that was moved into the project is the project's own, as a confined server's is.
        let mut environment = environment.clone();
        if environment.text(CACHES).is_some_and(|caches| is_within(&resolve(caches.as_ref()).real, project)) {
            environment.remove(CACHES.as_ref());
        }
        let environment = &environment;
        let holding = |holds: &[Holds]| environment.locate(places::holding(holds));
        // Keys are often kept elsewhere, with a link to them in `.ssh`.
        let in_ssh = user_home.join(".ssh").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());

        let mut others = Self(Vec::new());
        others.add(holding(&[Holds::Keys]), HOLDS_KEYS, false);
        others.add(holding(&[Holds::Sockets]), LEADS_OUTSIDE, false);
        others.add(holding(&[Holds::Code, Holds::Programs]), "decides what runs outside", true);
        others.add(in_ssh.filter(|path| path.is_symlink()), HOLDS_KEYS, false);
        others.add(sockets_in_addresses(environment), LEADS_OUTSIDE, false);
        others.add([sandbox::binary::path()?], "is mcp-warden itself", true);
        // A variable that names the whole home, or /dev/null to switch a file off, protects nothing in particular.
        let real_home = resolve(user_home).real;
        let is_particular = |real: &Path| !real_home.starts_with(real) && real != "/dev/null" && real != "/tmp";
        others.0.retain(|place| is_particular(&place.resolved.real));

        // A refusal names the first path that matches, and ours matter most.
        let mut protected = Self(Vec::new());
        protected.add(own_files.config_dir.iter().chain(&own_files.others).cloned(), HOLDS_STORE, false);
        protected.add(holding(&[Holds::Store]), HOLDS_STORE, false);
        protected.0.extend(others.0);
        Ok(protected)
    }

    fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>, reason: &'static str, can_be_read: bool) {
        for path in paths {
            self.0.push(ProtectedPath { resolved: resolve(&path), path, reason, can_be_read });
        }
    }

    /// The first protected path that `real` is, or lies in.
    pub fn around(&self, real: &Path, access: Access) -> Option<&ProtectedPath> {
        self.closed_to(access).find(|place| is_within(real, &place.resolved.real))
    }

    /// The protected paths below `real`, whether they exist yet or not. For writing, a link on the way to a protected
    /// path counts too, since whoever can write the link can make it lead elsewhere.
    pub fn below<'a>(&'a self, real: &'a Path, access: Access) -> impl Iterator<Item = &'a ProtectedPath> {
        self.closed_to(access).filter(move |place| {
            let has_link_here = || place.resolved.links.iter().any(|link| link.starts_with(real));
            is_within(&place.resolved.real, real) || (access == Access::Write && has_link_here())
        })
    }

    fn closed_to(&self, access: Access) -> impl Iterator<Item = &ProtectedPath> {
        self.0.iter().filter(move |place| access == Access::Write || !place.can_be_read)
    }
}

/// What the probe tries before the command starts.
pub fn out_of_reach(own_files: &OwnFiles, user: &Environment) -> OutOfReach {
    let mut store = own_files.others.clone();
    store.extend(own_files.config_dir.iter().map(|directory| directory.join("state/store.json")));
    let mut bus_paths: Vec<PathBuf> = in_bus_address(user, "path=").map(PathBuf::from).collect();
    bus_paths.extend(user.expand("$XDG_RUNTIME_DIR/bus"));
    OutOfReach { store, bus_paths, abstract_bus_names: in_bus_address(user, "abstract=").map(Into::into).collect() }
}

/// The sockets of the session bus and of Docker, which may not be in their usual places.
fn sockets_in_addresses(environment: &Environment) -> Vec<PathBuf> {
    let of_docker = environment.text("DOCKER_HOST").and_then(|host| host.strip_prefix("unix://"));
    in_bus_address(environment, "path=").chain(of_docker).map(PathBuf::from).collect()
}

fn in_bus_address<'a>(environment: &'a Environment, key: &'a str) -> impl Iterator<Item = &'a str> {
    let address = environment.text("DBUS_SESSION_BUS_ADDRESS").unwrap_or_default();
    address.split([':', ';', ',']).filter_map(move |part| part.strip_prefix(key))
}
