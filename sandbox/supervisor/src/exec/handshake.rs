//! A connection to the user's proxy, for the time of its handshake.
//!
//! hyper-util's handshakes drop whatever they have read past the proxy's reply. That can be the greeting of a server
//! which speaks first, as SSH and MySQL do, so they get one byte at a time.

use std::future::{Ready, ready};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anyhow::Result;
use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tower_service::Service;

type Stream = Join<ByteAtATime, OwnedWriteHalf>;

/// A connector that gives its one connection.
pub struct Connected(Option<Stream>);

pub struct ByteAtATime(OwnedReadHalf);

impl Connected {
    pub fn to(proxy: TcpStream) -> Self {
        let (reading, writing) = proxy.into_split();
        Self(Some(tokio::io::join(ByteAtATime(reading), writing)))
    }
}

/// The connection as it was, once the handshake is over.
pub fn finish(stream: Stream) -> Result<TcpStream> {
    let (reading, writing) = stream.into_inner();
    Ok(reading.0.reunite(writing)?)
}

impl Service<Uri> for Connected {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(ErrorKind::NotConnected.into()))
    }
}

impl AsyncRead for ByteAtATime {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut byte = [0];
        let mut byte = ReadBuf::new(&mut byte[..into.remaining().min(1)]);
        ready!(Pin::new(&mut self.0).poll_read(context, &mut byte))?;
        into.put_slice(byte.filled());
        Poll::Ready(Ok(()))
    }
}
