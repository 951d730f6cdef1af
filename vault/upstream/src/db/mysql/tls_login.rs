//! Putting TLS under a login that sqlx makes without it. MySQL starts TLS in the middle of its handshake.

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UnixStream;
use zeroize::Zeroize;

use super::packet::{ERROR, OK, Packet};
use crate::db::errors::no_tls;
use crate::db::job::Job;
use crate::ssh::connection::Stream;

/// `CLIENT_SSL`, in the second byte of the capabilities.
const TLS_FLAG: u8 = 0x08;
/// The request for TLS is this much of the start of the client's response.
const TLS_REQUEST_BYTES: usize = 32;
/// What lies between the server's version and its capabilities: a NUL, an id, part of a nonce, and a filler.
const BYTES_BEFORE_CAPABILITIES: usize = 14;
const SHA256_PLUGIN: &[u8] = b"sha256_password\0";
const FAST_LOGIN_SUCCEEDED: &[u8] = &[0x01, 0x03];
const FULL_LOGIN_WANTED: &[u8] = &[0x01, 0x04];
const SWITCH_PLUGIN: u8 = 0xfe;

/// Returns once the server has accepted or refused the login, which `driver` is then told.
pub async fn run(job: &Job<'_>, driver: &mut UnixStream, mut server: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
    let mut greeting = Packet::read(&mut server).await?;
    if greeting.kind() == ERROR {
        bail!(
            "the server refused the connection: {}",
            String::from_utf8_lossy(greeting.payload.get(3..).unwrap_or_default())
        );
    }
    let version_end = greeting.payload.iter().position(|byte| *byte == 0);
    let flags = version_end.and_then(|end| greeting.payload.get(end + BYTES_BEFORE_CAPABILITIES + 1));
    ensure!(flags.context("the server does not speak MySQL's protocol")? & TLS_FLAG != 0, no_tls());
    // For this plugin sqlx would ask for an RSA key before its response. So it is offered another, and the server switches later.
    if let Some(start) = greeting.payload.strip_suffix(SHA256_PLUGIN) {
        greeting.payload = [start, b"caching_sha2_password\0"].concat();
    }
    // The request for TLS takes a sequence number, and sqlx counts on from the greeting's.
    greeting.sequence = 1;
    greeting.write(driver).await?;

    let mut response = Packet::read(driver).await?;
    ensure!(response.payload.len() > TLS_REQUEST_BYTES, "the driver's login is not MySQL's");
    response.payload[1] |= TLS_FLAG;
    Packet { sequence: 1, payload: response.payload[..TLS_REQUEST_BYTES].to_vec() }.write(&mut server).await?;
    let mut server = job.secure(server).await?;
    response.write(&mut server).await?;

    loop {
        let packet = Packet::read(&mut server).await?;
        if wants_the_password(&packet) {
            let payload = [job.password()?.as_bytes(), b"\0"].concat();
            let mut password = Packet { sequence: packet.sequence.wrapping_add(1), payload };
            let sent = password.write(&mut server).await;
            password.payload.zeroize();
            sent?;
            continue;
        }
        packet.write(driver).await?;
        if [OK, ERROR].contains(&packet.kind()) {
            return Ok(server);
        }
        if packet.payload != FAST_LOGIN_SUCCEEDED {
            Packet::read(driver).await?.write(&mut server).await?;
        }
    }
}

/// Under TLS these two logins take the password itself, where sqlx would encrypt it with the server's RSA key.
fn wants_the_password(packet: &Packet) -> bool {
    packet.payload == FULL_LOGIN_WANTED
        || (packet.kind() == SWITCH_PLUGIN && packet.payload[1..].starts_with(SHA256_PLUGIN))
}
