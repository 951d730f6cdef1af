//! The command line. Data goes to standard output, and status lines to standard error.

mod approval;
mod audit;
mod backup;
mod call;
mod confirm;
mod demo;
mod doctor;
mod exec;
mod init;
mod install;
mod lock;
mod preset;
mod run;
mod scan;
mod secret;
mod server;
mod service;
mod status;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use admin::Home;
use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use plan::directories::config_dir;
use state::scope::Scope;
use supervisor::OwnVault;
use supervisor::connect::Listener;

use crate::context::Context;
use crate::processes;
use crate::terminal::Tty;

const NOT_INSIDE: &str = "this runs inside `mcp-warden exec --confine`, where only `mcp`, `run`, `call`, `status` and `lock` \
    reach the vault. The user must run it in another terminal";

/// A local credential broker: AI agents use your keys over MCP and never see them
#[derive(Parser)]
#[command(name = "mcp-warden", version, after_help = "Example:\n  mcp-warden demo")]
pub struct Cli {
    /// The config directory [default: ~/.config/mcp-warden; env: MCP_WARDEN_CONFIG_DIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    config_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's arguments are built, so that a server starts sooner. Each summary must therefore stand here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show an allowed call, a refused one, a redacted key and curl with a placeholder, with no account and leaving nothing behind
    #[command(after_help = "Example:\n  mcp-warden demo")]
    Demo,
    /// Create the config directory and choose where secrets are stored
    Init(init::Init),
    /// Add, list and remove secrets
    #[command(subcommand, after_help = "Example:\n  mcp-warden secret add gh_pat")]
    Secret(secret::Secret),
    /// Open or close a store that has a passphrase, or change that
    #[command(subcommand, after_help = "Example:\n  mcp-warden store open")]
    Store(init::Store),
    /// Write the config and all secrets to one encrypted file, with the owner's approval
    Backup(backup::Backup),
    /// Bring a backup's config and secrets here. It asks before it overwrites anything
    Restore(backup::Restore),
    /// Say what agents may do with each secret
    #[command(subcommand, after_help = "Example:\n  mcp-warden preset list")]
    Preset(preset::Preset),
    /// Agree, in one prompt, to the presets, servers, profiles and settings that are new or changed
    Confirm(confirm::Confirm),
    /// Set whether a preset's calls run by themselves, ask you, or are denied
    Approval(approval::Approval),
    /// Show the calls that wait for approval on a terminal, and answer them
    Approve(approval::Approve),
    /// Add mcp-warden to an MCP client's config
    Install(install::Install),
    /// Find keys in the files of MCP clients and command-line tools, and in .env files. No part of a key is shown
    Scan(scan::Scan),
    /// Move keys into the store: those of MCP servers from clients' configs, and those of known APIs from .env files
    Import(scan::Import),
    /// Put other MCP servers behind the gate, with their secrets in the store
    #[command(subcommand, after_help = "Example:\n  mcp-warden server list")]
    Server(server::Server),
    /// Start a wrapped server with its secrets. This is the command that a client runs for it
    Run(run::Run),
    /// Run a program, a shell or an agent with placeholders for keys. Its requests get the real ones in the vault
    Exec(exec::Exec),
    /// Make one tool call through the real broker and vault, as an agent would
    Call(call::Call),
    /// Show what agents did, newest first
    Audit(audit::Audit),
    /// Show the lock, the store, the approval channel, running sessions, waiting calls and unconfirmed entries
    Status(status::Status),
    /// Check the set-up, and give a fix for each fault. Exits 1 if something is broken
    Doctor(doctor::Doctor),
    /// Serve a read-only page on 127.0.0.1 with what needs you, each run of an agent, the presets and the audit log
    #[command(after_help = "Example:\n  mcp-warden web --port 7077")]
    Web {
        /// The port. 0 takes a free one
        #[arg(long, value_name = "N", default_value_t = 7077)]
        port: u16,
    },
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  mcp-warden completions bash > ~/.local/share/bash-completion/completions/mcp-warden"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  mcp-warden man ~/.local/share/man/man1")]
    Man {
        /// Where to write them
        directory: PathBuf,
    },
    /// Stop every call in every session, at once. It needs no approval
    Lock(lock::Lock),
    /// End the lock, with the owner's approval
    #[command(after_help = "Example:\n  mcp-warden unlock")]
    Unlock,
    /// Serve MCP on standard input and output. This is the command that a client runs
    #[command(after_help = "Example:\n  mcp-warden mcp")]
    Mcp {
        /// Use the vault of the service on this socket
        #[arg(long, value_name = "PATH")]
        connect: Option<PathBuf>,
    },
    /// Run the vault as another user, out of the reach of an agent's shell
    #[command(subcommand, after_help = "Example:\n  mcp-warden service install --allow-user alice")]
    Service(service::Service),
    #[command(name = "__broker", hide = true)]
    Broker {
        #[arg(long, default_value = "")]
        log: String,
    },
    #[command(name = "__vault", hide = true)]
    Vault,
    #[command(name = "__desk", hide = true)]
    Desk {
        #[arg(long)]
        files_only: bool,
    },
    #[command(name = "__init", hide = true)]
    SandboxInit,
    #[command(name = "__probe", hide = true)]
    Probe { role: String, attempt: String, file: PathBuf },
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let door = || config_dir(self.config_dir.clone()).ok().and_then(|directory| Listener::door(&directory));
        let home = || {
            ensure!(door().is_none(), NOT_INSIDE);
            Home::open(&config_dir(self.config_dir.clone())?)
        };
        let own_vault = || anyhow::Ok(OwnVault { home: home()?, main: processes::vault });
        let scope = || scope_for_a_listener(self.config_dir.clone(), door().is_some());
        let context = || {
            sandbox::environment::end_on_broken_pipe();
            anyhow::Ok(Context { home: home()?, terminal: Tty::find() })
        };
        if matches!(
            self.command,
            Command::Run(_)
                | Command::Server(_)
                | Command::Confirm(_)
                | Command::Import(_)
                | Command::Scan(_)
                | Command::Install(_)
        ) {
            plan::remember_environment();
        }
        let environment = plan::Environment::of_this_process();
        sandbox::environment::forget_network_variables();
        match self.command {
            Command::Mcp { connect } => match Listener::choose(connect, door()) {
                Some(listener) => match listener.serve_mcp(scope()?)? {},
                None => {
                    let vault = own_vault()?;
                    admin::edit::create_config(&vault.home)?;
                    match supervisor::mcp::serve(&vault)? {}
                }
            },
            Command::Run(run) => match Listener::choose(run.connect.clone(), door()) {
                Some(listener) => match listener.serve_server(&run.name, scope()?)? {},
                None => {
                    let Context { home, terminal } = context()?;
                    match supervisor::server::run(&home, servers::prepare(&home, &terminal, &run.name, run.caller())?)? {}
                }
            },
            Command::Exec(exec) => exec.run(&own_vault()?, environment)?,
            Command::Broker { log } => processes::broker(&log),
            Command::Vault => processes::vault(&home()?)?,
            Command::Desk { files_only: true } => processes::desk(None)?,
            Command::Desk { files_only: false } => processes::desk(Some(home()?))?,
            Command::Service(service) => service.run(home)?,
            Command::SandboxInit => sandbox::command::run_init()?,
            Command::Probe { role, attempt, file } => match sandbox::probe::run(&role, &attempt, &file)? {},
            Command::Demo => demo::run()?,
            Command::Init(init) => init.run(&context()?)?,
            Command::Secret(secret) => secret.run(&context()?)?,
            Command::Store(store) => store.run(&context()?)?,
            Command::Backup(backup) => backup.run(&context()?)?,
            Command::Restore(restore) => restore.run(&context()?)?,
            Command::Preset(preset) => return preset.run(&context()?),
            Command::Confirm(confirm) => confirm.run(&context()?)?,
            Command::Approval(approval) => approval.run(&context()?)?,
            Command::Approve(approve) => approve.run(&context()?)?,
            Command::Install(install) => install.run(&context()?)?,
            Command::Scan(scan) => return scan.run(),
            Command::Import(import) => import.run(&context()?)?,
            Command::Server(server) => server.run(&context()?)?,
            Command::Call(call) => call.run(&config_dir(self.config_dir.clone()))?,
            Command::Audit(audit) => return audit.run(&context()?),
            Command::Status(status) => status.run(door(), context)?,
            Command::Doctor(doctor) => return doctor.run(&context()?),
            Command::Web { port } => web::serve(home()?, port, |url| println!("{url}"))?,
            Command::Completions { shell } => print_completions(shell)?,
            Command::Man { directory } => {
                std::fs::create_dir_all(&directory)?;
                clap_mangen::generate_to(public_commands(&Cli::command()), directory)?;
            }
            Command::Lock(lock) => lock.run(config_dir(self.config_dir.clone()))?,
            Command::Unlock => lock::unlock(&context()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What the runs around this process have left it. A vault of our own finds that out by itself, and a listener is told.
fn scope_for_a_listener(flag: Option<PathBuf>, is_confined: bool) -> Result<Option<Vec<String>>> {
    // A service's user may have no config directory, and a confined command cannot read it.
    let scope = match config_dir(flag).ok().filter(|directory| !is_confined && directory.is_dir()) {
        Some(directory) => Scope::of_this_process(&Home::open(&directory)?)?,
        None => Scope::of_the_variable()?,
    };
    Ok(scope.names())
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    sandbox::environment::end_on_broken_pipe();
    // `help` completes nested commands too, and deferred ones have theirs only once they are built.
    let mut all = Cli::command();
    all.build();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_commands(&all), "mcp-warden", &mut script);
    // For bash, clap_complete spells the hyphen in our name in two ways, which then never match.
    print!("{}", String::from_utf8(script)?.replace("mcp__subcmd__warden", "mcp__warden"));
    Ok(())
}

/// The command line without its hidden commands, which the completion generators would offer.
fn public_commands(all: &clap::Command) -> clap::Command {
    let public = all.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help");
    let about = all.get_about().cloned().unwrap_or_default();
    clap::Command::new("mcp-warden")
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .args(all.get_arguments().filter(|argument| argument.is_global_set()).cloned())
        .subcommands(public.cloned())
}
