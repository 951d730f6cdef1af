//! The hidden commands, which are our own further processes.

use anyhow::Result;
use protocol::session::Start;
use state::home::Home;

use crate::desk_setup::desk_setup;
use crate::logging;

pub fn broker(log_filter: &str) -> ! {
    logging::start("broker", Some(log_filter));
    let served = sandbox::spawn::parent().and_then(|supervisor| broker::serve(&supervisor));
    sandbox::exit(served.unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        1
    }))
}

/// The vault starts its desk before it confines itself, and before any key is in its memory.
pub fn vault(home: &Home) -> Result<()> {
    let supervisor = sandbox::spawn::parent()?;
    let start: Start = channel::blocking::receive(&supervisor)?;
    if start.detaches_from_terminal {
        sandbox::supervisor::detach_from_terminal()?;
    }
    let arguments = ["--config-dir".into(), home.dir().into(), "__desk".into()];
    let (_, to_desk) = sandbox::spawn::peer_running(&arguments, || desk(Some(home.clone())))?;
    logging::start("vault", std::env::var("RUST_LOG").ok().as_deref());
    vault::serve(home, &start, supervisor, to_desk)
}

/// With no `home`, the desk only opens files.
pub fn desk(home: Option<Home>) -> Result<()> {
    logging::start("desk", std::env::var("RUST_LOG").ok().as_deref());
    desk::serve(desk_setup(home), sandbox::spawn::parent()?)
}
