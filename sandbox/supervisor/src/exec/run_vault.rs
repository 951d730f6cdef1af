//! The vault of one run: a child process, or a service. The rest of `exec` treats both alike.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;

use anyhow::{Context, Result};
use broker::Connection;
use nix::unistd::Pid;
use plan::Environment;
use plan::keys::{NoStoredSecrets, StoredSecrets};
use policy::RunDescription;
use protocol::listener::Request;
use protocol::operation::Operation;
use protocol::session::{Ancestor, Client, FrontEnd, Open, Start};
use state::scope::Scope;

use super::options::Options;
use super::placeholders::random_hex;
use super::run_log::RunLog;
use super::stored_secrets::VaultSecrets;
use crate::broker_process::broker_command;
use crate::connect::Listener;
use crate::own_session::OwnSession;
use crate::vault_process::{OwnVault, VaultProcess};

const CANNOT_COMPARE: &str = "the command was not run, since its variables cannot be compared with the stored secrets";

pub enum RunVault {
    Own(Arc<VaultProcess>),
    Service {
        socket: PathBuf,
        /// What the runs around this one have left. A vault of our own finds that out by itself.
        enclosing: Scope,
        /// It makes all of this run's sessions one run in the service's log.
        run_token: String,
    },
}

/// What the vault says before the command starts.
pub struct Answers {
    pub description: RunDescription,
    /// The names of the user's variables that hold a stored secret.
    pub stored: BTreeSet<String>,
    /// For the same question about files.
    pub stored_secrets: Arc<dyn StoredSecrets>,
}

impl RunVault {
    /// Call it first, so that a forked vault never holds the certificate's key or the proxy's login.
    pub fn start(own: &OwnVault, options: &Options) -> Result<Self> {
        if let Some(socket) = &options.service {
            let enclosing = Scope::of_this_process(&own.home)?;
            return Ok(Self::Service { socket: std::path::absolute(socket)?, enclosing, run_token: random_hex(16) });
        }
        // A wrapped server belongs to the run of the client that started `run`.
        let top = if options.server.is_some() { Ancestor::GreatGrandparent } else { Ancestor::Parent };
        let start = Start { serves_other_users: false, top_of_run: Some(top), detaches_from_terminal: true };
        Ok(Self::Own(Arc::new(VaultProcess::fork(own, &start)?)))
    }

    pub fn ask(&self, options: &Options, user: &Environment) -> Result<Answers> {
        let describe = Operation::DescribeRun { names: options.presets.clone() };
        match self {
            Self::Own(vault) => {
                let session = OwnSession::open(vault, &Open::for_client(Client::Supervisor));
                let session = session.context("the command was not run")?;
                let description = session.call("", describe)?;
                let as_text = |text: &std::ffi::OsString| text.to_string_lossy().into_owned();
                let variables = user.variables().iter().map(|(name, value)| (as_text(name), as_text(value))).collect();
                let stored = session.call("", Operation::FindSecrets(variables)).context(CANNOT_COMPARE)?;
                Ok(Answers { description, stored, stored_secrets: Arc::new(VaultSecrets::new(vault.clone(), session)) })
            }
            // A service compares nothing with its secrets, since that would let its users test their guesses.
            Self::Service { socket, enclosing, .. } => {
                let description = Listener::Service(socket.clone()).ask(describe, enclosing.names())?;
                Ok(Answers { description, stored: BTreeSet::new(), stored_secrets: Arc::new(NoStoredSecrets) })
            }
        }
    }

    /// The entries that the run's sessions get. `None` for all.
    pub fn scope(&self, options: &Options) -> Option<Vec<String>> {
        match self {
            // The vault has checked that `--preset` names nothing outside the enclosing scope.
            Self::Service { enclosing, .. } => options.only().or_else(|| enclosing.names()),
            Self::Own(_) => options.only(),
        }
    }

    /// Gives the socket to the proxy, and its process if that is a child of ours.
    pub fn start_proxy(&self, options: &Options, writable: Vec<PathBuf>) -> Result<(UnixStream, Option<Child>)> {
        let only = self.scope(options);
        match self {
            Self::Own(vault) => {
                let uid = options.caller_uid;
                let open = Open { only, uid, writable, ..Open::for_client(Client::Broker(FrontEnd::Proxy)) };
                let (ours, brokers) = UnixStream::pair()?;
                let mut broker = broker_command(vault.open_session(&open, Vec::new())?, Connection::Proxy(brokers))?;
                // So that Ctrl-C is the command's alone.
                sandbox::supervisor::in_new_session(&mut broker);
                Ok((ours, Some(broker.spawn().context("cannot start the broker")?)))
            }
            Self::Service { socket, run_token, .. } => {
                let request = Request { run_token: Some(run_token.clone()), ..Request::new(FrontEnd::Proxy, only) };
                Ok((Listener::Service(socket.clone()).open(&request)?, None))
            }
        }
    }

    /// The session for a [`RunLog`]. Open it before the command starts, which could use up a service's sessions.
    pub fn open_sandbox_session(&self) -> Result<UnixStream> {
        match self {
            Self::Own(vault) => vault.open_session(&Open::for_client(Client::Supervisor), Vec::new()),
            Self::Service { socket, run_token, .. } => {
                let request = Request { run_token: Some(run_token.clone()), ..Request::new(FrontEnd::Sandbox, None) };
                Listener::Service(socket.clone()).open(&request)
            }
        }
    }

    /// Returns once a vault of our own serves the command no more, and so writes none of its downloads. `log` stays open.
    pub fn end_door_sessions(&self, log: &RunLog) {
        if let Self::Own(vault) = self {
            vault.open_no_more_sessions();
            log.await_callers();
        }
    }

    pub fn pid(&self) -> Option<Pid> {
        match self {
            Self::Own(vault) => Some(vault.pid),
            Self::Service { .. } => None,
        }
    }

    pub fn finish(&self) {
        if let Self::Own(vault) = self {
            vault.finish();
        }
    }
}
