//! One run, from its set-up to its end.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::Pid;
use plan::key_files::KeyFiles;
use plan::keys::Replacer;
use plan::{Environment, OwnFiles, Plan};
use policy::{Profile, RunDescription};
use protocol::exec::{FromProxy, Setup, ToProxy};
use protocol::limits::NAME_BYTES;
use protocol::text::{prefix, visible};
use sandbox::command::{Sandbox, Starting};
use sandbox::supervisor::{self, Ending};
use state::activity::Announced;
use state::home::Home;
use state::scope::{self, Scope};

use super::availability::with_ways_on;
use super::certificates::{self, Authority};
use super::confined::ConfinedRun;
use super::dialer::{Dialer, Routes};
use super::git;
use super::hosts::{self, Hosts};
use super::options::Options;
use super::placeholders::random_hex;
use super::run_log::RunLog;
use super::run_vault::RunVault;
use super::served::Served;
use super::trust::TrustFiles;
use super::variables::Variables;
use crate::output::{tell, warn};
use crate::vault_process::OwnVault;

/// As shells have them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;
const CANNOT_START: &str = "the broker or the vault could not start, so the command was not run";

enum Outcome {
    /// What the command would get.
    DryRun(String),
    Ended(Ending),
}

/// Ends this process as the command ends. It returns only for a dry run, with what the command would get.
pub fn run(own: &OwnVault, options: &Options, user: Environment) -> Result<String> {
    let vault = RunVault::start(own, options)?;
    let outcome = plan_and_run(&own.home, &vault, options, user);
    // After a failure too, so that the vault's own error is printed before this process has gone.
    vault.finish();
    match outcome? {
        Outcome::DryRun(description) => Ok(description),
        Outcome::Ended(ending) => ending.propagate(),
    }
}

fn plan_and_run(home: &Home, vault: &RunVault, options: &Options, user: Environment) -> Result<Outcome> {
    // The kernel makes the namespaces while the vault opens its store.
    let starting = options.needs_namespaces().then(Starting::new).transpose()?;
    let answers = vault.ask(options, &user)?;
    let served = Served::new(&answers.description.endpoints, options)?;
    let profile = choose_profile(&answers.description, options)?;
    let mut variables = Variables::sort(user, options, profile.as_ref(), &answers);
    // These get placeholders, which is no loss.
    variables.dropped.retain(|name| !served.variables.contains_key(name));

    let rules = hosts::rules_for(options, profile.as_ref(), &served.presets)?;
    let has_log = options.confine.as_ref().map_or(rules.is_some(), |confine| !confine.dry_run);
    let start_log = || RunLog::start(vault.open_sandbox_session()?, client_name(options));
    let (log, _writer) = has_log.then(start_log).transpose()?.unzip();
    let hosts = rules.clone().zip(log.as_ref()).map(|(rules, log)| Arc::new(Hosts::new(rules, log)));

    let mut confined = None;
    if let Some(sandbox_options) = &options.confine {
        let namespaces = starting.map(Starting::finish).transpose().map_err(with_ways_on)?;
        let own_files = own_files(home, options);
        let program = &options.words[0];
        let replacer = Arc::new(Replacer::new(answers.stored_secrets.clone(), served.placeholders()));
        let mut plan =
            Plan::make(&own_files, sandbox_options, profile, program, &variables.user, variables.kept, replacer)?;
        // A wrapped server is the owner's own choice of a program that may read its project.
        let key_files = options.server.is_none().then(|| KeyFiles::find(&plan, sandbox_options)).transpose()?;
        let key_files = key_files.filter(|_| namespaces.is_some()).map(Arc::new);
        // Only a dry run has none.
        let Some(log) = log else {
            plan.warnings.iter().for_each(warn);
            let covered = key_files.map(|key_files| key_files.describe()).unwrap_or_default();
            return Ok(Outcome::DryRun(plan::describe(&plan, variables.dropped, rules.as_ref()) + &covered));
        };
        plan.prepare(&served.variables)?.iter().for_each(warn);
        if let Some(key_files) = &key_files {
            key_files.cover(&mut plan)?.iter().for_each(warn);
        }
        variables.kept = plan.environment.clone();
        let mut run = ConfinedRun::new(home, plan, namespaces, vault, options, &variables.user, log);
        run.key_files = key_files;
        confined.insert(run).hosts.clone_from(&hosts);
    }
    answers.stored_secrets.rest();
    let _scope = enter_scope(home, &options.presets, &mut variables.kept)?;
    run_with_proxy(vault, options, served, &variables, hosts, confined).map(Outcome::Ended)
}

fn choose_profile(description: &RunDescription, options: &Options) -> Result<Option<Profile>> {
    let name = options.profile.as_deref();
    // Which commands a faulty profile was meant for is not known, so it stops any run that it could have been chosen for.
    let disabled = description.disabled_profiles.iter().find(|(disabled, _)| name.is_none_or(|name| name == *disabled));
    let fault = disabled.map(|(name, problem)| format!("profile `{name}` is disabled: {problem}"));
    let Some(profile) = plan::profile::choose(&description.profiles, fault.as_deref(), name, &options.words[0])? else {
        return Ok(None);
    };
    let is_built_in = !description.profiles.iter().any(|own| own.name == profile.name);
    let fix = match options.service {
        Some(_) => "The service's owner must run `mcp-warden confirm`, or restart the service if they have deleted it",
        None => "Run `mcp-warden preset confirm`",
    };
    ensure!(
        is_built_in || description.sealed_profiles.contains(&profile.name),
        "profile `{}` cannot be used: it is new or changed. {fix}",
        profile.name
    );
    Ok(Some(profile))
}

fn own_files(home: &Home, options: &Options) -> OwnFiles {
    let mut others = vec![home.config_file(), home.state("")];
    others.extend(options.key_file.clone());
    OwnFiles { config_dir: Some(home.dir().to_owned()), others }
}

/// From here on, every vault that starts below this process has only the presets and servers in `names`.
fn enter_scope(home: &Home, names: &[String], command: &mut Environment) -> Result<Option<Announced>> {
    if names.is_empty() {
        return Ok(None);
    }
    command.set(scope::VARIABLE, serde_json::to_string(names)?);
    let announced = Scope::announce(home, names)?;
    if announced.is_some() {
        // Without this, a process would leave the scope when its parent ends.
        sandbox::command::adopt_orphans()?;
    }
    Ok(announced)
}

fn run_with_proxy(
    vault: &RunVault,
    options: &Options,
    served: Served,
    variables: &Variables,
    hosts: Option<Arc<Hosts>>,
    mut confined: Option<ConfinedRun>,
) -> Result<Ending> {
    let writable = confined.iter().flat_map(|confined| confined.plan.grants.writable().0).collect();
    let (to_proxy, proxy) = vault.start_proxy(options, writable)?;
    let ending = set_up_and_run(vault, options, served, variables, hosts, confined.as_mut(), to_proxy);
    if let Some(confined) = &mut confined {
        let proxy = proxy.as_ref().map(|proxy| Pid::from_raw(proxy.id().cast_signed()));
        confined.end_processes(&vault.pid().into_iter().chain(proxy).collect::<Vec<_>>());
    }
    // The proxy holds nothing. The vault sees it go, and puts every open call on record.
    if let Some(mut proxy) = proxy
        && matches!(proxy.try_wait(), Ok(None))
    {
        let _ = proxy.kill();
        let _ = proxy.wait();
    }
    if let Some(mut confined) = confined {
        // A download that the vault still writes is a change too.
        vault.end_door_sessions(&confined.log);
        confined.make_inert_and_report();
        // Only now, since it runs git.
        confined.key_files.as_deref().map(KeyFiles::finish).iter().flatten().for_each(warn);
    }
    ending
}

fn set_up_and_run(
    vault: &RunVault,
    options: &Options,
    served: Served,
    variables: &Variables,
    hosts: Option<Arc<Hosts>>,
    mut confined: Option<&mut ConfinedRun>,
    proxy: UnixStream,
) -> Result<Ending> {
    let mut environment = variables.kept.clone();
    let network = match &mut confined {
        Some(confined) => confined.start_network(&served.presets, vault, &variables.user)?,
        None => None,
    };
    let (mut descriptors, port) = match network {
        Some(sockets) => (Vec::from(sockets), None),
        None => listen().map(|(listener, port)| (vec![listener], Some(port)))?,
    };
    let login = format!("warden:{}", random_hex(32));
    let proxy_url = port.map(|port| format!("http://{login}@{}:{port}", Ipv4Addr::LOCALHOST));
    let authority = Authority::for_hosts_of(&served.presets)?;
    let plan = confined.as_mut().map(|confined| &mut confined.plan);
    let trust = TrustFiles::set_up(authority.as_ref(), &mut environment, plan)?;
    let (connections, proxys_connections) = UnixStream::pair()?;
    descriptors.splice(1..1, [proxys_connections.into(), File::open(&trust.bundle)?.into()]);
    sandbox::descriptors::send_with_byte(&proxy, 0, &descriptors).ok().context(CANNOT_START)?;
    drop(descriptors);

    match &proxy_url {
        Some(url) => environment.use_proxy(url, &served.presets, hosts.is_some()),
        None => environment.use_no_proxy(),
    }
    // A confined command has no SSH key that a rewrite could lead to.
    let could_use_ssh = confined.is_none() && !served.git_hosts.is_empty();
    let rewrites = if could_use_ssh {
        plan::git::url_rewrites(&variables.kept, &std::env::current_dir().unwrap_or_default())
    } else {
        Vec::new()
    };
    git::configure(&mut environment, &served.git_hosts, &rewrites, proxy_url.as_deref())?;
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
    let need_placeholder = hosts.as_ref().map(|hosts| hosts.refused_among(&presets)).unwrap_or_default();
    let routes = Routes::of(&variables.user, served.proxied, hosts);
    let setup = Setup {
        client: client_name(options),
        login: login.into(),
        need_placeholder,
        presets,
        identity: authority.map(|authority| authority.identity),
    };
    let mut words = options.words.clone();
    words.splice(1..1, confined.iter().flat_map(|confined| &confined.plan.arguments).map(OsString::from));
    let sandbox = confined.map(|confined| confined.build_sandbox(port)).transpose();
    let sandbox = sandbox.context("the command cannot be confined, so it was not run")?;
    plan::variables::describe_dropped(&variables.dropped, &variables.stored, &environment).iter().for_each(tell);
    plan::variables::warnings_of_passed(&variables.stored, &variables.user, &environment).iter().for_each(warn);
    start_serving(proxy, setup, connections, routes, options.service.clone())?;
    run_command(options, &words, &environment, sandbox.as_ref())
}

/// The proxy's socket, and its port.
fn listen() -> Result<(OwnedFd, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1")?;
    let port = listener.local_addr()?.port();
    listener.set_nonblocking(true)?;
    // Connections inherit it, and the broker may set no option.
    setsockopt(&listener, sockopt::TcpNoDelay, &true)?;
    Ok((listener.into(), port))
}

/// Returns once the proxy is confined and has its vault. A thread then makes its connections.
fn start_serving(
    proxy: UnixStream,
    setup: Setup,
    connections: UnixStream,
    routes: Routes,
    service: Option<PathBuf>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (to_broker, from_broker) = runtime.block_on(async {
        let (to_broker, mut from_broker) = channel::open(proxy)?;
        to_broker.send(&ToProxy::Setup(Box::new(setup)))?;
        ensure!(matches!(from_broker.receive().await?, Some(FromProxy::Ready)), CANNOT_START);
        Ok((to_broker, from_broker))
    })?;
    connections.set_nonblocking(true)?;
    let connections = runtime.block_on(async { tokio::net::UnixStream::from_std(connections) })?;
    let dialer = Dialer { to_broker, connections, routes };
    std::thread::spawn(move || {
        runtime.block_on(dialer.serve(from_broker));
        // A vault of our own says by itself why it has ended.
        if let Some(socket) = service {
            warn(format!(
                "the service at {} has ended, and this run's proxy with it. Once it is back, start `exec` again",
                socket.display()
            ));
        }
    });
    Ok(())
}

fn run_command(
    options: &Options,
    words: &[OsString],
    environment: &Environment,
    sandbox: Option<&Sandbox>,
) -> Result<Ending> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(environment.variables());
    sandbox::spawn::ends_with_us(&mut command);
    supervisor::catch_signals()?;
    let has_own_group = options.needs_namespaces() && sandbox::foreground::is_interactive();
    let started = match sandbox {
        Some(sandbox) => sandbox.spawn(command, has_own_group),
        None => command.spawn().map(|child| Pid::from_raw(child.id().cast_signed())),
    };
    match started {
        Ok(child) => {
            // Only now, since the command would inherit the limits.
            sandbox::harden()?;
            sandbox::descriptors::raise_limit();
            // Killed along with `run`, this process would leave its temporary files and the server's helpers behind.
            if options.server.is_some() {
                supervisor::kill_child_when_parent_ends(child)?;
            }
            if has_own_group { supervisor::wait_for_foreground(child) } else { supervisor::wait_for(child) }
        }
        Err(error) => {
            tell(format!("Error: cannot run {}: {error}", visible(&words[0].to_string_lossy())));
            Ok(Ending::Exited(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }))
        }
    }
}

/// How the audit log and prompts name the run. It has none of the command's arguments, which could hold anything.
fn client_name(options: &Options) -> String {
    let program = Path::new(&options.words[0]).file_name().unwrap_or_default().to_string_lossy();
    let name = options.server.as_ref().map_or_else(|| format!("exec {program}"), |server| format!("server {server}"));
    prefix(&name, NAME_BYTES).to_owned()
}
