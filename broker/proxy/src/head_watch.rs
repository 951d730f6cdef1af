//! Noticing a request that states both a length and chunks, which is how one request is smuggled inside another.
//!
//! hyper reads such a request by its chunks and drops the length, so only the bytes themselves show it. Every request
//! is framed anew on its way out, so a request that goes unnoticed here still has only one reading.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use protocol::limits::PROGRAM_HEAD_BYTES;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The first bytes that were read since anything was written. Unless requests overlap, the next head is there.
#[derive(Clone, Default)]
pub struct HeadWatch(Arc<Mutex<Vec<u8>>>);

pub struct Watched<T> {
    stream: T,
    watch: HeadWatch,
}

impl HeadWatch {
    pub fn on<T>(&self, stream: T) -> Watched<T> {
        Watched { stream, watch: self.clone() }
    }

    /// Whether the head of the request that has just arrived had a `Content-Length`.
    pub fn saw_a_length(&self, method: &str) -> bool {
        let text = String::from_utf8_lossy(&self.bytes()).to_ascii_lowercase();
        let mut head = text.trim_start().lines().take_while(|line| !line.is_empty());
        let is_this_request = head.next().is_some_and(|line| line.starts_with(&method.to_ascii_lowercase()));
        is_this_request && head.any(|line| line.starts_with("content-length:"))
    }

    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let mut seen = self.watch.bytes();
        if seen.len() < PROGRAM_HEAD_BYTES {
            seen.extend_from_slice(&buffer.filled()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.watch.bytes().clear();
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
