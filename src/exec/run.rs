//! One run, from its set-up to its end.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{setsockopt, sockopt};
use protocol::exec::{FromProxy, Setup, ToProxy};
use protocol::limits::NAME_BYTES;
use protocol::text::{prefix, visible};
use sandbox::stand_in::{self, Ending};
use state::home::Home;
use vault::Catalog;

use super::certificates::{self, Authority};
use super::dialer::{Dialer, Routes};
use super::environment::Environment;
use super::git;
use super::placeholders::random_hex;
use super::served::Served;
use crate::pair;

/// As shells have them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

pub struct Options {
    /// Empty for all.
    pub presets: Vec<String>,
    pub only_presets: bool,
    /// The command and its arguments.
    pub words: Vec<OsString>,
}

pub fn run(home: &Home, options: &Options, environment: Environment) -> Result<Infallible> {
    let served = Served::choose(&Catalog::read(home)?, &options.presets)?;
    // The vault is forked first, so that it never holds the certificate's key or the proxy's login.
    let vault_arguments = pair::arguments_of("__exec-vault", home);
    let (vault, to_vault) = sandbox::spawn::peer_running(&vault_arguments, || pair::vault_of_exec(home.clone()))?;
    let (mut broker, to_broker) = sandbox::spawn::bare_peer(&["__proxy".into(), pair::log_argument()])?;
    let ending = set_up_and_run(options, served, environment, to_broker, to_vault);
    // It holds nothing. The vault sees it go, puts every open call on record, and ends.
    let _ = broker.kill();
    let _ = broker.wait();
    stand_in::wait_for_peer(vault);
    ending?.repeat()
}

fn set_up_and_run(
    options: &Options,
    served: Served,
    mut environment: Environment,
    broker: UnixStream,
    vault: UnixStream,
) -> Result<Ending> {
    let listener = listen()?;
    let login = format!("warden:{}", random_hex(32));
    let proxy_url = format!("http://{login}@{}", listener.local_addr()?);
    let authority = Authority::for_hosts_of(&served.presets)?;
    let bundle = certificates::write_bundle(authority.as_ref(), &environment)?;
    let (connections, brokers_connections) = UnixStream::pair()?;
    let descriptors: [OwnedFd; 4] =
        [listener.into(), vault.into(), brokers_connections.into(), File::open(bundle.path())?.into()];
    sandbox::descriptors::send_with_byte(&broker, 0, &descriptors)?;
    drop(descriptors);

    let routes = (!options.only_presets).then(|| Routes::of(&environment));
    environment.use_proxy(&proxy_url, &served.presets, options.only_presets);
    environment.trust(bundle.path());
    git::configure(&mut environment, &served.git_hosts, &proxy_url)?;
    for (name, placeholder) in &served.variables {
        environment.set(name, placeholder);
    }
    let setup = Setup {
        client: client_name(&options.words),
        login: login.into(),
        only_presets: options.only_presets,
        presets: served.presets,
        identity: authority.map(|authority| authority.identity),
    };
    start_serving(broker, setup, connections, routes)?;
    run_command(&options.words, &environment)
}

fn listen() -> Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1")?;
    listener.set_nonblocking(true)?;
    // Connections inherit it, and the broker may set no option.
    setsockopt(&listener, sockopt::TcpNoDelay, &true)?;
    Ok(listener)
}

/// Returns once the broker is confined and has its vault. A thread then makes its connections.
fn start_serving(broker: UnixStream, setup: Setup, connections: UnixStream, routes: Option<Routes>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (to_broker, from_broker) = runtime.block_on(async {
        let (to_broker, mut from_broker) = channel::open(broker)?;
        to_broker.send(&ToProxy::Setup(Box::new(setup)))?;
        let is_ready = matches!(from_broker.receive().await?, Some(FromProxy::Ready));
        ensure!(is_ready, "the broker or the vault could not start, so the command was not run");
        Ok((to_broker, from_broker))
    })?;
    let dialer = Dialer { to_broker, connections, routes };
    std::thread::spawn(move || runtime.block_on(dialer.serve(from_broker)));
    Ok(())
}

fn run_command(words: &[OsString], environment: &Environment) -> Result<Ending> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(environment.variables());
    match sandbox::spawn::ends_with_us(&mut command).spawn() {
        Ok(child) => {
            // Only now, since the command would inherit the limits.
            sandbox::harden()?;
            stand_in::wait_for(&child)
        }
        Err(error) => {
            eprintln!("Error: cannot run {}: {error}", visible(&words[0].to_string_lossy()));
            Ok(Ending::Exited(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }))
        }
    }
}

/// With no arguments, which could hold anything.
fn client_name(words: &[OsString]) -> String {
    let program = Path::new(&words[0]).file_name().unwrap_or_default().to_string_lossy();
    prefix(&format!("exec {program}"), NAME_BYTES).to_owned()
}
