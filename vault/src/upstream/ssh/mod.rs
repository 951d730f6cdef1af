//! One SSH connection for each preset. Every call gets a channel of its own on it.

pub(super) mod exec;
mod host_keys;
pub(super) mod sftp;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::BoxFuture;
use protocol::config::{Login, SshTarget, Target};
use russh::Channel;
use russh::client::{self, Handle, Msg};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::host_keys::HostKeys;
use super::{Duplex, dial};
use crate::catalog::Entry;
use crate::permit::Permit;
use crate::redact::Secret;

/// OpenSSH allows ten on a connection, and frees a closed one a little late.
const SESSIONS_AT_ONCE: usize = 8;
const LINGER: std::time::Duration = std::time::Duration::from_millis(250);

pub(crate) struct Connection {
    handle: Handle<HostKeys>,
    sessions: Arc<Semaphore>,
}

/// Keeps a channel's connection open, and its place among the sessions.
struct Slot {
    _connection: Arc<Connection>,
    _turn: OwnedSemaphorePermit,
}

impl client::Handler for HostKeys {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool> {
        self.verify(shown).map(|()| true)
    }
}

async fn session(permit: &Permit<'_>, entry: &Entry) -> Result<(Channel<Msg>, Slot)> {
    loop {
        let (connection, is_new) = connection(permit, entry).await?;
        let turn = connection.sessions.clone().acquire_owned().await?;
        permit.session.room.wait_for_client().await;
        if let Some(channel) =
            opened(permit, entry, &connection, is_new, connection.handle.channel_open_session()).await?
        {
            return Ok((channel, Slot { _connection: connection, _turn: turn }));
        }
    }
}

/// Boxed, since a bastion may itself be behind one.
pub(super) fn tunnel<'a>(
    permit: &'a Permit<'_>,
    bastion: &'a Entry,
    to: &'a Login,
) -> BoxFuture<'a, Result<Box<dyn Duplex>>> {
    Box::pin(async move {
        loop {
            let (connection, is_new) = connection(permit, bastion).await?;
            let opening = connection.handle.channel_open_direct_tcpip(&to.host, to.port.into(), "127.0.0.1", 0);
            let Some(channel) = opened(permit, bastion, &connection, is_new, opening).await? else { continue };
            // The bastion's connection lives as long as the tunnel does.
            return Ok(Box::new(into_stream(channel, connection)) as Box<dyn Duplex>);
        }
    })
}

/// When the stream is dropped, the server gets a moment to close the channel first. The library forgets to free a
/// channel that we close ourselves.
fn into_stream(channel: Channel<Msg>, held_while_open: impl Send + 'static) -> DuplexStream {
    let (near, mut far) = tokio::io::duplex(256 << 10);
    tokio::spawn(async move {
        let mut stream = channel.into_stream();
        let _ = tokio::io::copy_bidirectional(&mut far, &mut stream).await;
        drop((far, held_while_open));
        let linger = async {
            let _ = stream.shutdown().await;
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            std::future::pending::<()>().await;
        };
        let _ = tokio::time::timeout(LINGER, linger).await;
    });
    near
}

/// `None` if a kept connection has died. Opening a channel runs nothing, so it is safe to try again.
async fn opened(
    permit: &Permit<'_>,
    entry: &Entry,
    connection: &Arc<Connection>,
    is_new: bool,
    opening: impl Future<Output = Result<Channel<Msg>, russh::Error>>,
) -> Result<Option<Channel<Msg>>> {
    if is_new {
        return opening.await.map(Some).context("the server refused to open a channel");
    }
    let channel = tokio::time::timeout(permit.probe_time, opening).await.ok().and_then(Result::ok);
    if channel.is_none() {
        permit.standing.connections.ssh.forget(entry.preset.name(), |kept| Arc::ptr_eq(kept, connection));
    }
    Ok(channel)
}

/// Also says whether this call made it.
pub(super) async fn connection(permit: &Permit<'_>, entry: &Entry) -> Result<(Arc<Connection>, bool)> {
    let Target::Ssh(target) = &entry.preset.target else { bail!("preset `{}` is not for SSH", entry.preset.name()) };
    // Read even for a kept connection, so that this call's output is redacted with them.
    permit.read_all(entry.preset.secrets()).await?;
    let mut is_new = false;
    let connect = async {
        is_new = true;
        log_in(permit, entry, target).await.with_context(|| format!("ssh {}", target.login.address())).map(Arc::new)
    };
    Ok((permit.standing.connections.ssh.get(entry.preset.name(), connect).await?, is_new))
}

async fn log_in(permit: &Permit<'_>, entry: &Entry, target: &SshTarget) -> Result<Connection> {
    let login = &target.login;
    let text = permit.secret(&login.secret).await?;
    let passphrase = permit.optional_secret(target.passphrase_secret.as_deref()).await?;
    let key = tokio::task::spawn_blocking(move || decode(&text, passphrase.as_deref())).await?;
    let key = key.with_context(|| format!("the secret `{}`", login.secret))?;

    let mut config = client::Config::default();
    config.preferred = entry.host_keys.preferences();
    let mut handle =
        client::connect_stream(Arc::new(config), dial(permit, entry, login).await?, entry.host_keys.clone()).await?;
    let hash = match key.algorithm().is_rsa() {
        true => Some(handle.best_supported_rsa_hash().await?.flatten().unwrap_or(HashAlg::Sha256)),
        false => None,
    };
    let fingerprint = key.fingerprint(HashAlg::Sha256);
    let verdict = handle.authenticate_publickey(&login.user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?;
    ensure!(verdict.success(), "authentication failed: the key {fingerprint} is not among this user's authorized_keys");
    Ok(Connection { handle, sessions: Arc::new(Semaphore::new(SESSIONS_AT_ONCE)) })
}

/// The library's own errors are not passed on, as they may quote the key.
fn decode(text: &Secret, passphrase: Option<&Secret>) -> Result<PrivateKey> {
    russh::keys::decode_secret_key(text.expose().trim(), passphrase.map(Secret::expose)).map_err(|error| match error {
        _ if passphrase.is_some() => anyhow!("it is not a private key that `passphrase_secret` opens"),
        _ if matches!(error, russh::keys::Error::KeyIsEncrypted) || text.expose().contains("ENCRYPTED") => {
            anyhow!("the key is encrypted. Store its passphrase as a secret, and name that in `passphrase_secret`")
        }
        _ => anyhow!(
            "it is not a private key in OpenSSH or PEM form. Store the whole file: mcp-warden secret add NAME < FILE"
        ),
    })
}
