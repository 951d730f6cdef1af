//! `exec --confine` is for Linux alone. These types have no values here, and each way to get one says why.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, bail};
use nix::sys::socket::{AddressFamily, SockProtocol, SockType};
use nix::unistd::Pid;

use crate::grants::{Grants, Kernel};
use crate::out_of_reach::OutOfReach;
use crate::view::{Bind, Event, View};

const MISSING: &str = "macOS has no namespaces, Landlock or seccomp. Run the agent on Linux, or the vault as a service";

#[derive(Clone)]
pub enum Sandbox {}

pub enum Starting {}

pub enum Namespaces {}

#[derive(Debug)]
pub enum Forbidden {}

impl Sandbox {
    pub fn in_namespaces(_: Arc<Namespaces>, _: View, _: &OutOfReach) -> Result<(Self, Vec<String>)> {
        bail!(MISSING)
    }

    pub fn with_landlock(_: &Grants, _: &OutOfReach) -> Result<Self> {
        bail!(MISSING)
    }

    pub fn spawn(&self, _: Command, _: bool) -> io::Result<Pid> {
        match *self {}
    }
}

impl Starting {
    pub fn new() -> Result<Self> {
        bail!(MISSING)
    }

    pub fn finish(self) -> Result<Namespaces> {
        match self {}
    }
}

impl Namespaces {
    pub fn cover(&self, _: Bind) -> Result<()> {
        match *self {}
    }

    pub fn watch(&self, _: &Path) -> Result<()> {
        match *self {}
    }

    pub fn events(&self) -> std::iter::Empty<Event> {
        match *self {}
    }

    pub fn socket(&self, _: AddressFamily, _: SockType, _: Option<SockProtocol>) -> Result<OwnedFd> {
        match *self {}
    }

    pub fn end_processes(&self) -> Result<usize> {
        match *self {}
    }
}

impl Forbidden {
    pub fn step(&self) -> &'static str {
        match *self {}
    }

    pub fn commands(&self, _: &Path) -> Option<String> {
        match *self {}
    }
}

impl fmt::Display for Forbidden {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

impl std::error::Error for Forbidden {}

pub fn run_init() -> Result<()> {
    bail!(MISSING)
}

pub fn check_landlock() -> Result<Kernel> {
    bail!(MISSING)
}

pub fn adopt_orphans() -> Result<()> {
    bail!(MISSING)
}

pub fn kill_orphans(_: &[Pid]) -> Result<usize> {
    bail!(MISSING)
}
