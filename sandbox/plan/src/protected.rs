//! The paths that no grant may open.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sandbox::writable::{Resolved, is_within, resolve};
use serde::{Deserialize, Serialize};

use crate::directories::default_config_dir;
use crate::environment::Environment;
use crate::system::{System, expand, expand_all};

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

pub struct Place {
    /// As the user knows it.
    pub path: PathBuf,
    pub reason: String,
    resolved: Resolved,
    can_be_read: bool,
}

pub struct Protected(Vec<Place>);

impl Protected {
    pub fn find(system: &System, own_files: &OwnFiles, user_home: &Path, environment: &Environment) -> Result<Self> {
        let mut protected = Self(Vec::new());
        let mut ours: Vec<PathBuf> = own_files.config_dir.iter().chain(&own_files.others).cloned().collect();
        ours.push(default_config_dir()?);
        ours.extend(expand("$XDG_STATE_HOME/mcp-warden", environment));
        ours.push(user_home.join(".local/state/mcp-warden"));
        let count_of_ours = ours.len();
        for group in &system.protected {
            protected.add(expand_all(&group.paths, environment), &group.reason, group.can_be_read);
        }
        // Keys are often kept elsewhere and linked to from here.
        let in_ssh = user_home.join(".ssh").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        protected.add(in_ssh.filter(|path| path.is_symlink()).collect(), "holds keys", false);
        protected.add(sockets_in_addresses(environment), "leads to programs outside, or to their keys", false);
        protected.add(vec![sandbox::binary::path()?], "is mcp-warden itself", true);
        // A variable that names the whole home, or /dev/null to switch a file off, protects nothing in particular.
        let real_home = resolve(user_home).real;
        let is_particular = |real: &Path| !real_home.starts_with(real) && real != "/dev/null" && real != "/tmp";
        protected.0.retain(|place| is_particular(&place.resolved.real));
        protected.add(ours, "holds mcp-warden's store or config", false);
        // Ours are named first in a refusal.
        protected.0.rotate_right(count_of_ours);
        Ok(protected)
    }

    fn add(&mut self, paths: Vec<PathBuf>, reason: &str, can_be_read: bool) {
        for path in paths {
            self.0.push(Place { resolved: resolve(&path), path, reason: reason.to_owned(), can_be_read });
        }
    }

    /// A place that `real` is, or is in.
    pub fn around(&self, real: &Path, access: Access) -> Option<&Place> {
        self.closed_to(access).find(|place| is_within(real, &place.resolved.real))
    }

    /// The places below `real`, whether they exist yet or not. Whoever can write a link can make it lead elsewhere.
    pub fn below<'a>(&'a self, real: &'a Path, access: Access) -> impl Iterator<Item = &'a Place> {
        self.closed_to(access).filter(move |place| {
            let has_link_here = || place.resolved.links.iter().any(|link| link.starts_with(real));
            is_within(&place.resolved.real, real) || (access == Access::Write && has_link_here())
        })
    }

    fn closed_to(&self, access: Access) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(move |place| access == Access::Write || !place.can_be_read)
    }
}

/// The sockets of the session bus and of Docker, where these are not in their usual places.
fn sockets_in_addresses(environment: &Environment) -> Vec<PathBuf> {
    let bus = environment.text("DBUS_SESSION_BUS_ADDRESS").unwrap_or_default();
    let of_the_bus = bus.split([':', ';', ',']).filter_map(|part| part.strip_prefix("path="));
    let of_docker = environment.text("DOCKER_HOST").and_then(|host| host.strip_prefix("unix://"));
    of_the_bus.chain(of_docker).map(PathBuf::from).collect()
}
