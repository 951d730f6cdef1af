//! The session behind `server login` and `server logout`. The command has the browser, and the vault all the rest.

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use channel::{Receiver, Sender};
use config::audit_fields;
use policy::{Destination, LOGIN_SECRET, LoginSettings, McpDestination, Remote, guard_name};
use protocol::limits::REASON_BYTES;
use protocol::login::{FromLoginVault, ToLoginVault, redirect_uri};
use protocol::stored_login::StoredLogin;
use protocol::text::{clip, visible};
use state::audit::{Control, Facts, Record, secret_subject};
use upstream::login::{self, Authorization, LoginCall};
use upstream::{Renewer, Secrets};

use crate::audit::header::AuditHeader;
use crate::gate::permit::{Gate, Permit};
use crate::gate::secrets::SecretReader;
use crate::gate::subject::Subject;
use crate::process::vault::Vault;
use crate::rules::loaded_preset::LoadedPreset;
use crate::session::state::{Caller, Session};
use protocol::failure::Failure;

#[derive(Clone, Copy)]
enum Task {
    LogIn { port: u16 },
    Revoke,
}

struct Login<'a> {
    vault: &'a Arc<Vault>,
    /// The server's rules, whose seal covers its `url` and `auth`.
    guard: &'a LoadedPreset,
    remote: &'a Remote,
    settings: &'a LoginSettings,
    /// The name of the secret that holds the login.
    stored_as: String,
}

/// The command that started this vault.
struct Command {
    sender: Sender<FromLoginVault>,
    receiver: Receiver<ToLoginVault>,
}

/// Does the one task that the command on `socket` asks for.
pub(crate) async fn serve(vault: &Arc<Vault>, server: &str, socket: UnixStream) -> Result<()> {
    let (sender, mut receiver) = channel::open(socket)?;
    let (task, tool, summary) = match receiver.receive().await? {
        Some(ToLoginVault::LogIn { port }) => (Task::LogIn { port }, "login", "sign in"),
        Some(ToLoginVault::Revoke) => (Task::Revoke, "logout", "revoke the login"),
        _ => bail!("only `mcp-warden server login` starts this process"),
    };
    let guard = vault.catalog().find(&guard_name(server)).map_err(anyhow::Error::msg)?.clone();
    let Destination::Mcp(McpDestination::Remote(remote)) = &guard.preset.destination else {
        bail!("only a remote server has a login");
    };
    let settings = remote.login.as_ref().context("the server does not use OAuth")?;
    let login = Login { vault, guard: &guard, remote, settings, stored_as: guard_name(server) + LOGIN_SECRET };

    let header = AuditHeader {
        client: None,
        tool: tool.to_owned(),
        preset: guard.name().to_owned(),
        summary: summary.to_owned(),
        facts: Facts { host: audit_fields::host_of(&guard.preset), ..Facts::default() },
    };
    let mut gate = Gate::new(&Session::open(vault, Caller::default()), header, |_| {});
    let mut command = Command { sender, receiver };
    let outcome = login.run(&mut gate, task, &mut command).await;
    match &outcome {
        Ok(_) => gate.succeeded(200),
        Err(failure) => gate.failed(failure),
    }
    let last_word = outcome.unwrap_or_else(|failure| FromLoginVault::Failed { reason: failure.reason });
    command.sender.send(&last_word)?.wait().await;
    Ok(())
}

impl Login<'_> {
    async fn run(&self, gate: &mut Gate, task: Task, command: &mut Command) -> Result<FromLoginVault, Failure> {
        let secret = match task {
            Task::LogIn { .. } => self.settings.client_secret.as_deref(),
            Task::Revoke => Some(self.stored_as.as_str()),
        };
        let subject = Subject::Login { guard: self.guard, secret };
        let permit = gate.pass(subject).await?;
        let mut secrets = Secrets::default();
        let work = async {
            self.read_secrets(&permit, &mut secrets).await?;
            let call = LoginCall {
                remote: self.remote,
                settings: self.settings,
                trust: self.guard.target().trust,
                secrets: &secrets,
                network: &permit.snapshot().keys.settings().network,
                clearance: permit.clearance(),
            };
            match task {
                Task::LogIn { port } => self.log_in(&call, subject, port, command).await.map(Some),
                Task::Revoke => self.revoke(&call, &permit).await.map(|()| None),
            }
        };
        let outcome = permit.clearance().guard(work).await;
        let scrubbed = |error| anyhow!(visible(&clip(&secrets.redactor().scrub(&format!("{error:#}")), REASON_BYTES)));
        let Some(login) = outcome.map_err(scrubbed)? else { return Ok(FromLoginVault::Revoked) };
        let has_refresh_token = login.refresh_token.is_some();
        self.store(login).await?;
        Ok(FromLoginVault::LoggedIn { has_refresh_token })
    }

    async fn read_secrets(&self, permit: &Permit, into: &mut Secrets) -> Result<()> {
        ensure!(
            !permit.secret_names().iter().any(|name| permit.snapshot().keys.commands.contains_key(name)),
            "a client's secret is kept with the login, so it cannot come from a command. Store it as a value"
        );
        let reader = SecretReader { vault: self.vault, permit };
        reader.read_all(into).await?;
        into.redact_inline(&self.guard.preset.inline_keys);
        reader.read_proxy_password(&self.guard.preset, into).await
    }

    async fn log_in(
        &self,
        call: &LoginCall<'_>,
        subject: Subject<'_>,
        port: u16,
        command: &mut Command,
    ) -> Result<StoredLogin> {
        let (authorization, link) = Authorization::begin(call, redirect_uri(port)).await?;
        command.sender.send(&FromLoginVault::Link(link))?;
        let Some(ToLoginVault::Response(response)) = command.receiver.receive().await? else {
            bail!("the command ended before anybody had signed in");
        };
        // The owner may have changed or removed the server meanwhile.
        subject.check_in_force(&*self.vault.snapshot().await?).map_err(|failure| anyhow!(failure.reason))?;
        call.clearance.check()?;
        authorization.redeem(call, &response).await
    }

    async fn revoke(&self, call: &LoginCall<'_>, permit: &Permit) -> Result<()> {
        // While this is held, no session can replace the tokens with some that would stay good.
        let renewal = SecretReader { vault: self.vault, permit }.begin(&self.stored_as).await?;
        login::revoke(call, &renewal.current).await
    }

    /// The record has running sessions take the new login up.
    async fn store(&self, login: StoredLogin) -> Result<()> {
        let name = self.stored_as.clone();
        let storing = move |store: &state::store::Store| {
            // Or else a refresh that is under way would put the earlier login back.
            let _no_refresh = store.home.lock_renewal(&name)?;
            let record = Record::control(Control::SecretAdd, &secret_subject(&name), &format!("secret add {name}"));
            let put = || store.put(&name, Some(&login.to_text().into()));
            state::lock::change_store(&store.home, Some(&store.keys()?), record, put)
        };
        for warning in self.vault.with_store(storing).await?.warnings() {
            log::warn!("{warning}");
        }
        Ok(())
    }
}
