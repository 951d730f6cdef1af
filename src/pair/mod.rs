//! The processes behind `mcp-warden mcp` and `exec`, and a client for them.

mod client;
mod direct;
pub mod remote;

use std::ffi::OsString;

use anyhow::Result;
pub use client::Client;
pub use direct::VaultLink;
use state::home::Home;

use crate::logging;

/// Starts the vault, and then becomes the broker. It reads none of the client's input.
pub fn launch(home: &Home) -> Result<std::convert::Infallible> {
    crate::edit::create_config(home)?;
    let (_, socket) = sandbox::spawn::peer_running(&arguments_of("__vault", home), || vault(home.clone()))?;
    become_broker(socket)
}

pub fn arguments_of(command: &str, home: &Home) -> [OsString; 3] {
    ["--config-dir".into(), home.dir().into(), command.into()]
}

/// Becomes the broker of a service. Local files are opened by a desk on this side, with this user's rights.
pub fn launch_for(service: &std::path::Path) -> Result<std::convert::Infallible> {
    let welcome = remote::connect(service)?;
    if let Some(socket) = welcome.for_desk {
        sandbox::spawn::peer_on(socket, &["__desk".into(), "--files-only".into()])?;
    }
    become_broker(welcome.socket)
}

fn become_broker(socket: std::os::unix::net::UnixStream) -> Result<std::convert::Infallible> {
    Err(sandbox::spawn::become_broker(&["__broker".into(), log_argument()], socket))
}

/// A broker has no environment, so it gets `RUST_LOG` in this way.
pub fn log_argument() -> OsString {
    let mut filter = OsString::from("--log=");
    filter.push(std::env::var_os("RUST_LOG").unwrap_or_default());
    filter
}

pub fn broker(log_filter: &str) -> ! {
    end_after(log_filter, || broker::run(sandbox::spawn::vault()?))
}

/// The broker of `exec`.
pub fn proxy(log_filter: &str) -> ! {
    end_after(log_filter, || {
        sandbox::stand_in::leave_the_terminal()?;
        proxy::serve(sandbox::spawn::parent()?)
    })
}

fn end_after(log_filter: &str, serve: impl FnOnce() -> Result<i32>) -> ! {
    logging::start("broker", Some(log_filter));
    sandbox::exit(serve().unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        1
    }))
}

pub fn vault(home: Home) -> Result<()> {
    let broker = sandbox::spawn::parent()?;
    let (_, desk) = sandbox::spawn::peer_running(&arguments_of("__desk", &home), || desk(Some(home.clone())))?;
    logging::start("vault", std::env::var("RUST_LOG").ok().as_deref());
    vault::serve(&home, broker, desk)
}

pub fn vault_of_exec(home: Home) -> Result<()> {
    sandbox::stand_in::leave_the_terminal()?;
    vault(home)
}

pub fn desk(home: Option<Home>) -> Result<()> {
    logging::start("desk", std::env::var("RUST_LOG").ok().as_deref());
    crate::desk::serve(home, sandbox::spawn::parent()?)
}
