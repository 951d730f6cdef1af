//! Finding a server in the config, and its program on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use admin::{Catalog, LoadedPreset, WrappedServer};
use anyhow::{Context, Result, bail};
use plan::find_program;
use policy::Server;
use protocol::text::{some_of, visible};

pub fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Server> {
    if let Some(server) = catalog.servers.iter().find(|server| server.name == name) {
        return Ok(server);
    }
    let about_this_server = format!("server `{name}`");
    if let Some(problem) = catalog.warnings.iter().find(|warning| warning.starts_with(&about_this_server)) {
        bail!("{problem}");
    }
    let names = some_of(catalog.servers.iter().map(|server| &server.name), 20);
    bail!("there is no server `{}`. Servers: {names}", visible(name))
}

pub fn guard_of<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<LoadedPreset>> {
    find(catalog, name)?;
    catalog.guard_of(name).with_context(|| format!("the rules of server `{name}` did not load"))
}

pub fn resolve<'a>(catalog: &'a Catalog, name: &str) -> Result<WrappedServer<'a>> {
    let server = find(catalog, name)?;
    let command = match fixed_directory(server).filter(|_| server.command.contains('/')) {
        Some(directory) => directory.join(&server.command).to_string_lossy().into_owned(),
        None => server.command.clone(),
    };
    let program = server.url.is_none().then(|| find_program(&command, server.path.as_deref())).transpose();
    let program = program.with_context(|| format!("server `{name}` cannot start. Check its `command` and `path`"))?;
    WrappedServer::new(server, program, guard_of(catalog, name)?.clone())
}

/// The directory that the entry's `cwd` names, unless `cwd` asks for the client's directory.
pub fn fixed_directory(server: &Server) -> Option<PathBuf> {
    let cwd = server.cwd.as_deref().filter(|cwd| *cwd != Server::CLIENTS_DIRECTORY)?;
    match cwd.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, user_home)) => Some(user_home.join(rest)),
        None => Some(cwd.into()),
    }
}
