//! A tunnel to a host that is no preset's. Its bytes are passed on unread.

use std::future::pending;
use std::time::Duration;

use anyhow::{Result, bail};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use protocol::exec::Endpoint;
use protocol::limits::CHUNK_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::SetOnce;
use tokio::time::timeout;

use crate::dialer::{Connected, Pressure};
use crate::response::Rejection;
use crate::run::Run;

/// How long a host may take no bytes, or stay silent once the program has closed its side. Either can hide that the
/// program has gone.
const LONGEST_STALL: Duration = Duration::from_secs(600);

pub async fn open(run: &Run, upgrade: OnUpgrade, to: Endpoint) -> Result<(), Rejection> {
    let Connected { stream, permit, .. } = run.dialer.dial(&to).await?;
    let pressure = run.dialer.pressure();
    tokio::spawn(async move {
        if let Ok(program) = upgrade.await {
            let _ = relay(TokioIo::new(program), stream, pressure).await;
        }
        drop(permit);
    });
    Ok(())
}

pub async fn relay(program: impl AsyncRead + AsyncWrite, mut host: TcpStream, pressure: Pressure) -> Result<()> {
    let (from_program, to_program) = tokio::io::split(program);
    let (from_host, to_host) = host.split();
    let program_has_closed = SetOnce::new();
    let up = async {
        copy(from_program, to_host, LONGEST_STALL, pending).await?;
        let _ = program_has_closed.set(());
        anyhow::Ok(())
    };
    let give_up = || async {
        program_has_closed.wait().await;
        give_up_on_half_closed(&pressure).await;
    };
    tokio::try_join!(up, copy(from_host, to_program, Duration::MAX, give_up)).map(drop)
}

/// A program that has closed its side may have gone, or may wait for an answer. TCP does not say which.
pub async fn give_up_on_half_closed(pressure: &Pressure) {
    let _ = timeout(LONGEST_STALL, pressure.rises()).await;
}

/// Copies `from` to `to`, and passes its end on too. Fails if `give_up` completes while no bytes arrive.
async fn copy<GiveUp: Future<Output = ()>>(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    longest_stall: Duration,
    give_up: impl Fn() -> GiveUp,
) -> Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES / 4];
    loop {
        let length = tokio::select! {
            biased;
            length = from.read(&mut buffer) => length?,
            () = give_up() => bail!("the other side is silent"),
        };
        if length == 0 {
            return Ok(to.shutdown().await?);
        }
        timeout(longest_stall, to.write_all(&buffer[..length])).await??;
    }
}
