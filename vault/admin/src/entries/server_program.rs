//! Finding a server's program on this machine. The server's seal covers the program's path.

use std::path::PathBuf;

use anyhow::{Context, Result};
use policy::{EntryId, LocalCommand, WorkingDirectory};
use sandbox::find_program;
use vault::{Catalog, WrappedServer};

pub fn resolve_server<'a>(catalog: &'a Catalog, name: &str) -> Result<WrappedServer<'a>> {
    let server = catalog.find_server(name)?;
    let program = server.local().map(program_of).transpose();
    let program = program.with_context(|| format!("server `{name}` cannot start. Check its `command` and `path`"))?;
    WrappedServer::new(server, program, catalog.find_rules(&EntryId::server(name))?.clone())
}

fn program_of(local: &LocalCommand) -> Result<PathBuf> {
    let command = match fixed_directory(local).filter(|_| local.command.contains('/')) {
        Some(directory) => directory.join(&local.command).to_string_lossy().into_owned(),
        None => local.command.clone(),
    };
    find_program(&command, local.path.as_deref())
}

/// The directory that the entry's `cwd` names, unless `cwd` asks for the client's directory.
pub fn fixed_directory(local: &LocalCommand) -> Option<PathBuf> {
    let WorkingDirectory::Fixed(cwd) = &local.directory else { return None };
    match cwd.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, user_home)) => Some(user_home.join(rest)),
        None => Some(cwd.into()),
    }
}
