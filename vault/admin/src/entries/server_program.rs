//! Finding a server's program on this machine. The server's seal covers the program's path.

use std::path::PathBuf;

use anyhow::{Context, Result};
use plan::find_program;
use policy::{EntryId, Server};
use vault::{Catalog, WrappedServer};

pub fn resolve_server<'a>(catalog: &'a Catalog, name: &str) -> Result<WrappedServer<'a>> {
    let server = catalog.find_server(name)?;
    let command = match fixed_directory(server).filter(|_| server.command.contains('/')) {
        Some(directory) => directory.join(&server.command).to_string_lossy().into_owned(),
        None => server.command.clone(),
    };
    let program = server.url.is_none().then(|| find_program(&command, server.path.as_deref())).transpose();
    let program = program.with_context(|| format!("server `{name}` cannot start. Check its `command` and `path`"))?;
    WrappedServer::new(server, program, catalog.find_rules(&EntryId::server(name))?.clone())
}

/// The directory that the entry's `cwd` names, unless `cwd` asks for the client's directory.
pub fn fixed_directory(server: &Server) -> Option<PathBuf> {
    let cwd = server.cwd.as_deref().filter(|cwd| *cwd != Server::CLIENTS_DIRECTORY)?;
    match cwd.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, user_home)) => Some(user_home.join(rest)),
        None => Some(cwd.into()),
    }
}
