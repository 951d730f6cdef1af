//! Reaching the server, and proving who we are.

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::wire::Wire;
use crate::db::job::{Job, NO_TLS};
use crate::ssh::connection::Stream;

/// What cancels a connection's statement: its process, and a key.
#[derive(Clone, Copy, Default)]
pub struct CancelKey(i32, i32);

/// It asks for no setting but the encoding, so the server's own stand and a pooler has nothing to refuse.
pub async fn log_in(job: &Job<'_>) -> Result<(Wire, CancelKey)> {
    let (user, password) = (job.destination.login.user.as_str(), job.password()?.as_bytes());
    let mut wire = Wire::on(connect(job).await?);
    let database = job.destination.database.as_str();
    let settings =
        [("user", user), ("database", database), ("application_name", "mcp-warden"), ("client_encoding", "UTF8")];
    frontend::startup_message(settings, &mut wire.outgoing)?;
    let mut key = CancelKey::default();
    loop {
        match wire.message().await? {
            Message::AuthenticationCleartextPassword => frontend::password_message(password, &mut wire.outgoing)?,
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(user.as_bytes(), password, challenge.salt());
                frontend::password_message(hash.as_bytes(), &mut wire.outgoing)?;
            }
            Message::AuthenticationSasl(offer) if offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256))? => {
                scram(&mut wire, password).await?;
            }
            Message::BackendKeyData(data) => key = CancelKey(data.process_id(), data.secret_key()),
            Message::AuthenticationOk | Message::NoticeResponse(_) => {}
            Message::ReadyForQuery(_) => return Ok((wire, key)),
            _ => bail!("the server wants another login than a password. Give this user scram-sha-256 in pg_hba.conf"),
        }
    }
}

async fn scram(wire: &mut Wire, password: &[u8]) -> Result<()> {
    const BROKEN_OFF: &str = "the server broke off the SCRAM login";
    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslContinue(challenge) = wire.message().await? else { bail!(BROKEN_OFF) };
    scram.update(challenge.data())?;
    frontend::sasl_response(scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslFinal(proof) = wire.message().await? else { bail!(BROKEN_OFF) };
    Ok(scram.finish(proof.data())?)
}

/// Returns once the server has taken the request.
pub async fn cancel(job: &Job<'_>, key: CancelKey) -> Result<()> {
    let (mut stream, mut request) = (connect(job).await?, BytesMut::new());
    frontend::cancel_request(key.0, key.1, &mut request);
    stream.write_all(&request).await?;
    stream.flush().await?;
    let _closed = stream.read_u8().await;
    Ok(())
}

async fn connect(job: &Job<'_>) -> Result<Box<dyn Stream>> {
    let login = &job.destination.login;
    if let Some(directory) = login.socket_directory() {
        let path = format!("{directory}/.s.PGSQL.{}", login.port);
        return Ok(Box::new(
            tokio::net::UnixStream::connect(&path).await.with_context(|| format!("cannot reach {path}"))?,
        ));
    }
    let mut stream = job.dial().await?;
    if !job.destination.tls {
        return Ok(stream);
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    // One byte and no more, so that nothing which came before TLS is taken for a reply.
    ensure!(stream.read_u8().await? == b'S', NO_TLS);
    job.secure(stream).await
}
