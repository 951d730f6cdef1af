//! A server that a confined command asks for runs outside the sandbox, and so must not depend on that command's files.

use admin::WrappedServer;
use anyhow::{Result, bail};
use protocol::text::visible;
use sandbox::writable::Writable;

use crate::start::LocalStart;

/// Fails if the server's program, arguments, directory or variables name a place that the confined command can change.
pub fn check_out_of_reach(wrapped: &WrappedServer<'_>, start: &LocalStart, writable: &Writable) -> Result<()> {
    let (local, name) = (wrapped.server.local(), &wrapped.server.name);
    let mut words = local.map(|local| local.args.clone()).unwrap_or_default();
    words.extend(wrapped.program.iter().chain([&start.directory]).map(|path| path.to_string_lossy().into_owned()));
    words.extend(local.iter().flat_map(|local| &local.path).flat_map(|search| search.split(':')).map(str::to_owned));
    words.extend(start.to_confirm.variables.keys().filter_map(|variable| start.variable(variable)));
    if let Some(place) = writable.first_among(&words) {
        bail!(
            "server `{name}` would run outside with its keys, and its command, `path`, directory or variables have \
             {}, which the confined command can change. Take that out, or install the server elsewhere",
            visible(&place.to_string_lossy())
        );
    }
    Ok(())
}
