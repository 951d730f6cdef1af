//! What the user asks of `exec`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use plan::hosts::{AllowedHost, OtherHosts};
use plan::{Isolation, SandboxOptions};
use protocol::limits::NAME_BYTES;
use protocol::text::prefix;

pub struct Options {
    /// The run's scope: presets, and servers as `server/NAME`. Empty for all.
    pub presets: Vec<String>,
    pub only_presets: bool,
    pub allow_hosts: Vec<AllowedHost>,
    pub other_hosts: Option<OtherHosts>,
    pub profile: Option<String>,
    pub pass_env: Vec<String>,
    /// The command and its arguments.
    pub words: Vec<OsString>,
    pub confine: Option<SandboxOptions>,
    /// The key of this user's own store, which a confined command must not read, whichever vault the run uses.
    pub key_file: Option<PathBuf>,
    /// The wrapped server that the command is. It gets only the presets that are named, and no door.
    pub server: Option<String>,
    /// The user of a service that the wrapped server is started for.
    pub caller_uid: Option<u32>,
    /// The socket of the service whose vault the run uses, in the place of one of its own.
    pub service: Option<PathBuf>,
}

impl Options {
    pub(super) fn needs_namespaces(&self) -> bool {
        self.confine.as_ref().is_some_and(|confine| confine.isolation == Isolation::Namespaces)
    }

    pub(super) fn only(&self) -> Option<Vec<String>> {
        (!self.presets.is_empty()).then(|| self.presets.clone())
    }

    /// How the audit log and prompts name the run. It has none of the command's arguments, which could hold anything.
    pub(super) fn client_name(&self) -> String {
        let program = Path::new(&self.words[0]).file_name().unwrap_or_default().to_string_lossy();
        let name = self.server.as_ref().map_or_else(|| format!("exec {program}"), |server| format!("server {server}"));
        prefix(&name, NAME_BYTES).to_owned()
    }
}
