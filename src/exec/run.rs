//! One run, from its set-up to its end.

use std::collections::BTreeSet;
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
use nix::unistd::Pid;
use plan::{Environment, OwnFiles, Plan, SandboxOptions, profile, variables};
use policy::{Allow, Profile};
use protocol::exec::{FromProxy, Setup, ToProxy};
use protocol::limits::NAME_BYTES;
use protocol::text::{prefix, visible};
use sandbox::command::Sandbox;
use sandbox::supervisor::{self, Ending};
use state::activity::Announced;
use state::home::Home;
use state::scope::{self, Scope};
use state::store::{StoreKind, store_kind};
use vault::{Ancestor, Catalog};

use super::certificates::{self, Authority};
use super::confined_run::ConfinedRun;
use super::dialer::{Dialer, Routes};
use super::placeholders::random_hex;
use super::served::Served;
use super::{git, store_check};
use crate::output::{warn, warn_of_each};
use crate::pair::{self, ForConfined};

/// As shells have them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

pub struct Options {
    /// The run's scope: presets, and servers as `server/NAME`. Empty for all.
    pub presets: Vec<String>,
    pub only_presets: bool,
    pub profile: Option<String>,
    pub pass_env: Vec<String>,
    /// The command and its arguments.
    pub words: Vec<OsString>,
    pub confine: Option<SandboxOptions>,
    /// The wrapped server that the command is. It gets only the presets that are named, and no door.
    pub server: Option<String>,
}

/// The variables of a run.
struct Variables {
    /// As `exec` got them.
    user: Environment,
    /// What the command's environment starts from.
    kept: Environment,
    dropped: Vec<String>,
    /// The names of the user's variables that hold a stored secret, unless the command is a server.
    stored: BTreeSet<String>,
}

pub fn run(home: &Home, options: &Options, user: Environment) -> Result<Infallible> {
    let mut catalog = Catalog::read(home)?;
    catalog.scope = Scope::of_this_process(home)?;
    let served = choose_presets(&catalog, options)?;
    let fault = profile_fault(&catalog, options.profile.as_deref());
    let profile = profile::choose(&catalog.profiles, fault, options.profile.as_deref(), &options.words[0])?;
    let mut variables = Variables::sort(home, &catalog, options, profile.as_ref(), user)?;
    // These get placeholders, which is no loss.
    variables.dropped.retain(|name| !served.variables.contains_key(name));

    let mut confined = None;
    if let Some(sandbox_options) = &options.confine {
        let mut plan = Plan::make(
            &own_files(home)?,
            sandbox_options,
            profile,
            &options.words[0],
            &variables.user,
            variables.kept,
        )?;
        if sandbox_options.dry_run {
            warn_of_each(&plan.warnings);
            let described = plan::describe(&plan, variables.dropped, options.only_presets);
            drop(plan);
            sandbox::environment::end_on_broken_pipe();
            print!("{described}");
            sandbox::exit(0);
        }
        warn_of_each(plan.prepare(&served.variables)?);
        variables.kept = plan.environment.clone();
        confined = Some(ConfinedRun::prepare(home, plan, &variables.user)?);
    }
    let scope = enter_scope(home, &options.presets, &mut variables.kept)?;
    let ending = run_with_peers(home, options, served, &variables, confined)?;
    drop(scope);
    ending.repeat()
}

/// Which commands a faulty profile was meant for is not known, so it stops any run that it could have been chosen for.
fn profile_fault<'a>(catalog: &'a Catalog, name: Option<&str>) -> Option<&'a str> {
    let start = name.map_or("profile `".to_owned(), |name| format!("profile `{name}`"));
    catalog.warnings.iter().map(String::as_str).find(|warning| warning.starts_with(&start))
}

fn own_files(home: &Home) -> Result<OwnFiles> {
    let mut others = vec![home.config_file(), home.state("")];
    if let Some(StoreKind::KeyFile(path)) = store_kind(home)? {
        others.push(path);
    }
    Ok(OwnFiles { config_dir: Some(home.dir().to_owned()), others })
}

/// The variables of presets outside the run. Each holds a real key, or the placeholder of a run around this one.
fn variables_of_other_presets(catalog: &Catalog, chosen: &[String]) -> BTreeSet<String> {
    variables_of_presets(catalog, |name| !is_served(catalog, chosen, name))
}

/// The variables that get a placeholder.
fn variables_of_served_presets(catalog: &Catalog, chosen: &[String]) -> BTreeSet<String> {
    variables_of_presets(catalog, |name| is_served(catalog, chosen, name))
}

fn is_served(catalog: &Catalog, chosen: &[String], preset: &str) -> bool {
    (chosen.is_empty() || chosen.iter().any(|name| name == preset)) && catalog.scope.has(preset)
}

fn variables_of_presets(catalog: &Catalog, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let mut variables = BTreeSet::new();
    for loaded in catalog.presets.iter().filter(|loaded| is_wanted(loaded.name())) {
        if let Allow::Http(rules) = &loaded.preset.rules.allow {
            variables.extend(rules.env.iter().cloned());
        }
    }
    variables
}

fn choose_presets(catalog: &Catalog, options: &Options) -> Result<Served> {
    if options.server.is_some() && options.presets.is_empty() {
        return Ok(Served::default());
    }
    let served = Served::choose(catalog, &options.presets)?;
    if options.server.is_some() {
        served.check_has_all(&options.presets)?;
    } else if options.presets.is_empty() && options.confine.is_none() {
        served.check_not_empty(catalog)?;
    }
    Ok(served)
}

impl Variables {
    fn sort(
        home: &Home,
        catalog: &Catalog,
        options: &Options,
        profile: Option<&Profile>,
        user: Environment,
    ) -> Result<Self> {
        let own_profile = profile.filter(|chosen| catalog.profiles.iter().any(|own| own.name == chosen.name));
        let stored = store_check::ask(home, own_profile, &user)?;
        let mut kept = user.clone();
        // `run` has chosen a server's variables, and its own keys are among them.
        if options.server.is_some() && options.confine.is_none() {
            return Ok(Self { user, kept, dropped: Vec::new(), stored: BTreeSet::new() });
        }
        for name in variables_of_served_presets(catalog, &options.presets) {
            if options.pass_env.contains(&name) {
                warn(format!("{name} gets a preset's placeholder, so `--pass-env {name}` does not keep its value"));
            }
        }
        let known = &stored | &variables_of_other_presets(catalog, &options.presets);
        let passed = [&options.pass_env[..], profile.map_or(&[], |profile| &profile.pass_env)].concat();
        let dropped = variables::drop_secrets(&mut kept, &known, &passed);
        let stored = if options.server.is_some() { BTreeSet::new() } else { stored };
        Ok(Self { user, kept, dropped, stored })
    }
}

/// From here on, every vault that starts below this process has only the presets and servers in `names`.
fn enter_scope(home: &Home, names: &[String], command: &mut Environment) -> Result<Option<Announced>> {
    if names.is_empty() {
        return Ok(None);
    }
    let listed = serde_json::to_string(names)?;
    sandbox::environment::set_variable(scope::VARIABLE, &listed);
    command.set(scope::VARIABLE, listed);
    let announced = Scope::announce(home, names)?;
    if announced.is_some() {
        // Or a process would leave the scope when its parent ends.
        sandbox::command::adopt_orphans()?;
    }
    Ok(announced)
}

fn run_with_peers(
    home: &Home,
    options: &Options,
    served: Served,
    variables: &Variables,
    confined: Option<(ConfinedRun, ForConfined)>,
) -> Result<Ending> {
    let (mut confined, for_vault) = confined.unzip();
    // The vault is forked first, so that it never holds the certificate's key or the proxy's login.
    let vault_arguments = pair::arguments_of("__exec-vault", home);
    // A wrapped server belongs to the run of the client that started `run`.
    let top = if options.server.is_some() { Ancestor::GreatGrandparent } else { Ancestor::Parent };
    let (vault, to_vault) =
        sandbox::spawn::peer_running(&vault_arguments, || pair::vault_of_exec(home.clone(), top, for_vault))?;
    let (mut broker, to_broker) = sandbox::spawn::bare_peer(&["__proxy".into(), pair::log_argument()])?;
    let ending = set_up_and_run(options, served, variables, confined.as_mut(), to_broker, to_vault);
    if let Some(confined) = &confined {
        confined.end_leftovers(&[vault, Pid::from_raw(broker.id().cast_signed())]);
    }
    // It holds nothing. The vault sees it go, puts every open call on record, and ends.
    if matches!(broker.try_wait(), Ok(None)) {
        let _ = broker.kill();
        let _ = broker.wait();
    }
    supervisor::wait_for_peer(vault);
    if let Some(confined) = confined {
        confined.report_changes();
    }
    ending
}

fn set_up_and_run(
    options: &Options,
    served: Served,
    variables: &Variables,
    confined: Option<&mut ConfinedRun>,
    broker: UnixStream,
    vault: UnixStream,
) -> Result<Ending> {
    let mut environment = variables.kept.clone();
    let listener = listen()?;
    let port = listener.local_addr()?.port();
    let login = format!("warden:{}", random_hex(32));
    let proxy_url = format!("http://{login}@{}", listener.local_addr()?);
    let authority = Authority::for_hosts_of(&served.presets)?;
    let bundle = certificates::write_bundle(authority.as_ref(), &environment)?;
    let (connections, brokers_connections) = UnixStream::pair()?;
    let descriptors: [OwnedFd; 4] =
        [listener.into(), vault.into(), brokers_connections.into(), File::open(bundle.path())?.into()];
    sandbox::descriptors::send_with_byte(&broker, 0, &descriptors)?;
    drop(descriptors);

    let routes = (!options.only_presets).then(|| Routes::of(&variables.user, served.proxied));
    environment.use_proxy(&proxy_url, &served.presets, options.only_presets);
    environment.trust(bundle.path());
    // A confined command has no SSH key that a rewrite could lead to.
    let could_use_ssh = confined.is_none() && !served.git_hosts.is_empty();
    let rewrites = if could_use_ssh {
        plan::git::url_rewrites(&variables.kept, &std::env::current_dir().unwrap_or_default())
    } else {
        Vec::new()
    };
    git::configure(&mut environment, &served.git_hosts, &rewrites, &proxy_url)?;
    for (name, placeholder) in &served.variables {
        environment.set(name, placeholder);
    }
    let mut presets = served.presets;
    // Requests with no key pass through that run's proxy, which answers as the host and holds it to its `ca_file`.
    if let Some(enclosing) = certificates::of_enclosing_run(&variables.user) {
        for preset in &mut presets {
            preset.authorities = Some(format!("{enclosing}{}", preset.authorities.take().unwrap_or_default()));
        }
    }
    let setup = Setup {
        client: options
            .server
            .as_ref()
            .map_or_else(|| client_name(&options.words), |server| format!("server {server}")),
        login: login.into(),
        only_presets: options.only_presets,
        presets,
        identity: authority.map(|authority| authority.identity),
    };
    let mut words = options.words.clone();
    words.splice(1..1, confined.iter().flat_map(|confined| &confined.plan.arguments).map(OsString::from));
    let walls =
        confined.map(|run| run.build_sandbox(port, options.only_presets, options.server.is_none(), bundle.path()));
    let walls = walls.transpose().context("the command cannot be confined, so it was not run")?;
    for line in variables::describe_dropped(&variables.dropped, &variables.stored, &environment) {
        eprintln!("{line}");
    }
    warn_of_each(variables::warnings_of_passed(&variables.stored, &variables.user, &environment));
    start_serving(broker, setup, connections, routes)?;
    run_command(&words, &environment, walls.as_ref())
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
    connections.set_nonblocking(true)?;
    let connections = runtime.block_on(async { tokio::net::UnixStream::from_std(connections) })?;
    let dialer = Dialer { to_broker, connections, routes };
    std::thread::spawn(move || runtime.block_on(dialer.serve(from_broker)));
    Ok(())
}

fn run_command(words: &[OsString], environment: &Environment, walls: Option<&Sandbox>) -> Result<Ending> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(environment.variables());
    sandbox::spawn::ends_with_us(&mut command);
    supervisor::outlast_interrupts()?;
    let started = match walls {
        Some(walls) => walls.spawn(command),
        None => command.spawn(),
    };
    match started {
        Ok(child) => {
            // Only now, since the command would inherit the limits.
            sandbox::harden()?;
            sandbox::descriptors::raise_limit();
            supervisor::wait_for(&child)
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
