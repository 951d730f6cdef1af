//! The processes behind `mcp-warden mcp` and `exec`, and a client for them.

mod client;
mod direct;
pub mod remote;

use std::ffi::OsString;
use std::os::unix::net::{UnixListener, UnixStream};

use anyhow::Result;
pub use client::Client;
pub use direct::VaultLink;
use state::home::Home;
use vault::Ancestor;

use crate::logging;
use sandbox::writable::Writable;

/// What the vault of `exec --confine` and its desk need besides.
pub struct ForConfined {
    /// For the sessions that are opened from inside.
    pub listener: UnixListener,
    pub writable: Writable,
}

/// Starts the vault, and then becomes the broker. It reads none of the client's input.
pub fn launch(home: &Home) -> Result<std::convert::Infallible> {
    admin::edit::create_config(home)?;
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

pub fn become_broker(socket: UnixStream) -> Result<std::convert::Infallible> {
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
        sandbox::supervisor::leave_the_terminal()?;
        proxy::serve(sandbox::spawn::parent()?)
    })
}

/// The broker of a guarded server.
pub fn guard(log_filter: &str, server: &str) -> ! {
    end_after(log_filter, || broker::guard::serve(sandbox::spawn::parent()?, server))
}

fn end_after(log_filter: &str, serve: impl FnOnce() -> Result<i32>) -> ! {
    logging::start("broker", Some(log_filter));
    sandbox::exit(serve().unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        1
    }))
}

/// Its parent is the broker, and the client started that.
pub fn vault(home: Home) -> Result<()> {
    serve_one_broker(&home, Ancestor::Grandparent)
}

pub fn vault_of_exec(home: Home, top: Ancestor, confined: Option<ForConfined>) -> Result<()> {
    sandbox::supervisor::leave_the_terminal()?;
    let Some(ForConfined { listener, writable }) = confined else { return serve_one_broker(&home, top) };
    let broker = sandbox::spawn::parent_keeping(&listener)?;
    vault::serve_confined(&home, top, broker, start_desk(&home, writable)?, listener, nix::unistd::geteuid().as_raw())
}

fn serve_one_broker(home: &Home, top: Ancestor) -> Result<()> {
    let broker = sandbox::spawn::parent()?;
    vault::serve(home, top, broker, start_desk(home, Writable::default())?)
}

pub fn start_desk(home: &Home, writable: Writable) -> Result<UnixStream> {
    let (_, desk) = sandbox::spawn::peer_running(&arguments_of("__desk", home), || desk(Some(home.clone()), writable))?;
    logging::start("vault", std::env::var("RUST_LOG").ok().as_deref());
    Ok(desk)
}

pub fn desk(home: Option<Home>, writable: Writable) -> Result<()> {
    logging::start("desk", std::env::var("RUST_LOG").ok().as_deref());
    desk::serve(crate::desk_setup::desk_setup(home, writable), sandbox::spawn::parent()?)
}
