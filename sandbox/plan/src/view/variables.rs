//! The variables that differ in a view, since what they name outside is not there.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use nix::unistd::getuid;
use sandbox::Grants;
use sandbox::writable::resolve;

use crate::environment::Environment;

/// Whether a profile's path starts in a directory that is empty, and the command's own, in every run.
pub fn is_temporary(spelled: &str) -> bool {
    matches!(spelled.split('/').next(), Some("$TMPDIR" | "$XDG_RUNTIME_DIR"))
}

/// With a variable that leads nowhere, a program fails or waits where it would have done without.
pub fn adjust(environment: &mut Environment, unreachable: &[String], grants: &Grants) {
    let names_closed_socket = |value: &OsString| {
        let path = value.to_str().and_then(|address| address.strip_prefix("unix://")).map_or(value.as_ref(), Path::new);
        let is_socket = path.is_absolute() && path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
        is_socket && !grants.sockets.contains(&resolve(path).real)
    };
    for (name, value) in environment.variables().clone() {
        if unreachable.iter().any(|known| name == known.as_str()) || names_closed_socket(&value) {
            environment.remove(&name);
        }
    }
    environment.set("TMPDIR", "/tmp");
    environment.set("XDG_RUNTIME_DIR", format!("/run/user/{}", getuid()));
    // No file can be linked from a cache into the project, which is another mount. uv would warn of that every time.
    if environment.text("UV_LINK_MODE").is_none() {
        environment.set("UV_LINK_MODE", "copy");
    }
}

/// `environment`, with what `go env -w` has stored, and with the first of several directories in `GOPATH`.
pub fn with_gos_settings(environment: &Environment, grants: &Grants) -> Environment {
    let mut all = environment.clone();
    let files = environment.locate(places::tools::GO.paths.iter().copied());
    let file = files.first().filter(|file| !grants.writable().controls(file));
    let text = file.and_then(|file| textfile::read_lossy(file)).unwrap_or_default();
    for (name, value) in text.lines().filter_map(|line| line.trim().split_once('=')) {
        if name.starts_with("GO") && environment.text(name).is_none() {
            all.set(name, value);
        }
    }
    if let Some((first, _)) = all.text("GOPATH").and_then(|list| list.split_once(':')) {
        all.set("GOPATH", first.to_owned());
    }
    all
}
