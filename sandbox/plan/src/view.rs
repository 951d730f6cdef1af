//! From the grants to the mounts that show them.

use std::path::Path;

use sandbox::Grants;
use sandbox::view::{Bind, Mount, View};

use crate::run_directory::RUN_DIRECTORY_INSIDE;

pub fn of_grants(grants: &Grants, project: &Path, user_home: &Path, run_directory: &Path) -> View {
    let mut mounts = vec![Mount::Bind(Bind::read_only(run_directory, RUN_DIRECTORY_INSIDE))];
    mounts.push(Mount::Tmpfs(user_home.to_owned()));
    for name in ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"] {
        mounts.extend(std::fs::read_link(name).map(|leads_to| Mount::Link { target: name.into(), leads_to }));
    }
    let read = grants.read.iter().chain(&grants.list).filter(|path| path.exists() && !path.starts_with("/proc"));
    let read = read.filter(|path| !grants.list.iter().any(|whole| path.starts_with(whole) && *path != whole));
    mounts.extend(read.map(|path| Mount::Bind(Bind::read_only(path, path))));
    mounts.extend(grants.write.iter().map(|path| Mount::Bind(Bind::writable(path, path))));
    View { mounts, sockets: grants.sockets.clone(), working_directory: project.to_owned() }
}
