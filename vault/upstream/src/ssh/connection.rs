//! One SSH connection for each preset. Every call gets a channel of its own on it, and so does every tunnel.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::BoxFuture;
use policy::{Destination, Login, SshDestination};
use redact::Secret;
use russh::Channel;
use russh::client::{self, Handle, Msg};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::host_keys::HostKeys;
use crate::call::Call;
use crate::target::Target;

/// OpenSSH allows ten on a connection, and frees a closed one a little late.
const SESSIONS_AT_ONCE: usize = 8;
const LINGER: Duration = Duration::from_millis(250);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

struct Connection {
    handle: Handle<HostKeys>,
    sessions: Arc<Semaphore>,
}

/// A connection as one call got it.
struct InUse {
    connection: Arc<Connection>,
    /// Whether this call made it. One from the cache may have died meanwhile.
    is_new: bool,
}

/// Keeps a channel's connection open, and its place among the sessions.
pub(super) struct Turn {
    _connection: Arc<Connection>,
    _place: OwnedSemaphorePermit,
}

impl client::Handler for HostKeys {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool> {
        self.verify(shown).map(|()| true)
    }
}

pub(crate) async fn probe(call: &Call<'_>) -> Result<()> {
    connect(call, &call.target).await.map(drop)
}

/// Waits for a turn, and opens a channel for a command or for SFTP.
pub(super) async fn open_session(call: &Call<'_>) -> Result<(Channel<Msg>, Turn)> {
    loop {
        let in_use = connect(call, &call.target).await?;
        let place = in_use.connection.sessions.clone().acquire_owned().await?;
        call.reply_memory.wait_for_client().await;
        let opening = in_use.connection.handle.channel_open_session();
        if let Some(channel) = in_use.wait_for_channel(call, &call.target, opening).await? {
            return Ok((channel, Turn { _connection: in_use.connection, _place: place }));
        }
    }
}

/// A stream to `login`'s host, through the target's bastion if it has one. Boxed, since that may be behind another.
pub(crate) fn dial<'a>(
    call: &'a Call<'_>,
    target: &'a Target<'_>,
    login: &'a Login,
) -> BoxFuture<'a, Result<Box<dyn Stream>>> {
    Box::pin(async move {
        let unreachable = || format!("cannot reach {}:{}", login.host, login.port);
        if let Some(bastion) = &target.bastion {
            let tunnel = open_tunnel(call, bastion, login).await;
            let tunnel =
                tunnel.with_context(|| format!("{} through preset `{}`", unreachable(), bastion.preset.name()))?;
            return Ok(Box::new(tunnel) as Box<dyn Stream>);
        }
        let stream =
            tokio::net::TcpStream::connect((login.host.as_str(), login.port)).await.with_context(unreachable)?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    })
}

async fn open_tunnel(call: &Call<'_>, bastion: &Target<'_>, to: &Login) -> Result<DuplexStream> {
    loop {
        let in_use = connect(call, bastion).await?;
        let opening = in_use.connection.handle.channel_open_direct_tcpip(&to.host, to.port.into(), "127.0.0.1", 0);
        if let Some(channel) = in_use.wait_for_channel(call, bastion, opening).await? {
            // The bastion's connection lives as long as the tunnel does.
            return Ok(into_stream(channel, in_use.connection));
        }
    }
}

/// When the stream is dropped, the server gets a moment to close the channel first. The library forgets to free a
/// channel that we close ourselves.
pub(super) fn into_stream(channel: Channel<Msg>, held_while_open: impl Send + 'static) -> DuplexStream {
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

impl InUse {
    /// `None` if a cached connection has died. Opening a channel runs nothing, so it is safe to try again.
    async fn wait_for_channel(
        &self,
        call: &Call<'_>,
        target: &Target<'_>,
        opening: impl Future<Output = Result<Channel<Msg>, russh::Error>>,
    ) -> Result<Option<Channel<Msg>>> {
        if self.is_new {
            return opening.await.map(Some).context("the server refused to open a channel");
        }
        if let Ok(Ok(channel)) = tokio::time::timeout(call.probe_time(), opening).await {
            return Ok(Some(channel));
        }
        call.connections.forget(target.cache_key, &self.connection);
        Ok(None)
    }
}

async fn connect(call: &Call<'_>, target: &Target<'_>) -> Result<InUse> {
    let name = target.preset.name();
    let Destination::Ssh(destination) = &target.preset.destination else { bail!("preset `{name}` is not for SSH") };
    let mut is_new = false;
    let logging_in = async {
        is_new = true;
        log_in(call, target, destination).await.with_context(|| format!("ssh {}", destination.login.address()))
    };
    let connection = call.connections.get(target.cache_key, logging_in).await?;
    Ok(InUse { connection, is_new })
}

async fn log_in(call: &Call<'_>, target: &Target<'_>, destination: &SshDestination) -> Result<Connection> {
    let login = &destination.login;
    let text = call.secrets.get(&login.secret)?.clone();
    let passphrase = call.secrets.get_optional(destination.passphrase_secret.as_deref())?.cloned();
    let key = tokio::task::spawn_blocking(move || decode(&text, passphrase.as_deref())).await?;
    let key = key.with_context(|| format!("the secret `{}`", login.secret))?;

    let host_keys = target.trust.host_keys.clone();
    let mut config = client::Config::default();
    config.preferred = host_keys.preferences();
    let mut handle = client::connect_stream(Arc::new(config), dial(call, target, login).await?, host_keys).await?;
    let mut hash = None;
    if key.algorithm().is_rsa() {
        hash = Some(handle.best_supported_rsa_hash().await?.flatten().unwrap_or(HashAlg::Sha256));
    }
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
