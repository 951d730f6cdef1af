//! `exec`.

use std::ffi::OsString;
use std::path::PathBuf;

use admin::status::{StoreKind, store_kind};
use anyhow::{Result, ensure};
use plan::hosts::{self, AllowedHost};
use plan::{Environment, Isolation, SandboxOptions};
use supervisor::OwnVault;
use supervisor::exec::{self, Options};

use crate::output::warn;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden exec -- git push origin agent/fix\n  \
    mcp-warden exec --preset openai-chat --only-presets -- pytest\n  \
    mcp-warden exec --confine -- claude")]
pub struct Exec {
    /// Limit the run, with its MCP tools, to this preset or to server/NAME. Repeat it for several [default: all]
    #[arg(long, value_name = "NAME")]
    preset: Vec<String>,
    /// Refuse other hosts, and requests with no placeholder, but for those of --allow-host
    #[arg(long)]
    only_presets: bool,
    /// Let it connect to this name, *.domain, address or range, or to localhost. Repeat it for several
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<AllowedHost>,
    /// What happens to a public host that is not listed [default: open, or refuse with --only-presets]
    #[arg(long, value_name = "RULE")]
    other_hosts: Option<OtherHosts>,
    /// Keep the command from every key, and from writing outside the current directory. Linux only
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "namespaces")]
    confine: Option<Confine>,
    /// Let it read this too. Repeat it for several
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_read: Vec<PathBuf>,
    /// Let it read and write this too, or connect to this socket. Repeat it for several
    #[arg(long, value_name = "PATH", requires = "confine")]
    allow_write: Vec<PathBuf>,
    /// claude, codex, gemini, or one from the config [default: by the command's name]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Keep this variable although it looks like a secret. Repeat it for several
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
    /// Print what it could read and write, and run nothing
    #[arg(long, requires = "confine")]
    dry_run: bool,
    /// Use the vault of the service on this socket
    #[arg(long, value_name = "PATH")]
    connect: Option<PathBuf>,
    /// For `run`
    #[arg(long, hide = true)]
    for_server: Option<String>,
    /// For `run`: the service's user that it serves
    #[arg(long, hide = true, requires = "for_server")]
    for_uid: Option<u32>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Confine {
    /// A private view of the files, the processes and the network. This is what --confine alone means
    Namespaces,
    /// Landlock and seccomp alone, where the system forbids namespaces. Linux 6.12 or later
    Landlock,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OtherHosts {
    /// It is open, and is logged once
    Open,
    /// You are asked on its first use
    Prompt,
    /// It is refused, and you are asked about no host
    Refuse,
}

impl Exec {
    /// `environment` is this process's, before anything was taken out of it.
    pub fn run(self, vault: &OwnVault, environment: Environment) -> Result<()> {
        ensure!(
            self.pass_env.iter().all(|name| !name.contains('=')),
            "--pass-env takes a variable's name, never its value. Export the variable, and give its name"
        );
        let confine = self.confine.map(|confine| SandboxOptions {
            isolation: match confine {
                Confine::Namespaces => Isolation::Namespaces,
                Confine::Landlock => Isolation::Landlock,
            },
            read: self.allow_read,
            write: self.allow_write,
            only_reports_changes: self.for_server.is_some(),
            dry_run: self.dry_run,
        });
        let mut key_file = None;
        if confine.is_some()
            && let Some(StoreKind::KeyFile(path)) = store_kind(&vault.home)?
        {
            key_file = Some(path);
        }
        if let Some(socket) = &self.connect
            && !self.dry_run
            && let Err(error) = setup::lock::include_service(&vault.home, socket)
        {
            warn(format!("only `mcp-warden lock --connect` will lock this service: {error:#}"));
        }
        let options = Options {
            presets: self.preset,
            only_presets: self.only_presets,
            allow_hosts: self.allow_host,
            other_hosts: self.other_hosts.map(|others| match others {
                OtherHosts::Open => hosts::OtherHosts::Open,
                OtherHosts::Prompt => hosts::OtherHosts::Prompt,
                OtherHosts::Refuse => hosts::OtherHosts::Refuse,
            }),
            profile: self.profile,
            pass_env: self.pass_env,
            words: self.words,
            confine,
            key_file,
            server: self.for_server,
            caller_uid: self.for_uid,
            service: self.connect,
        };
        let dry_run = exec::run(vault, &options, environment)?;
        sandbox::environment::end_on_broken_pipe();
        print!("{dry_run}");
        Ok(())
    }
}
