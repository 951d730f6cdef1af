//! One time limit for all that a caller must send, since a limit for each read lets a slow caller keep its place.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

pub(super) struct ReadWithin<'a> {
    socket: &'a UnixStream,
    until: Instant,
}

impl<'a> ReadWithin<'a> {
    pub fn new(socket: &'a UnixStream, time: Duration) -> Self {
        Self { socket, until: Instant::now() + time }
    }
}

impl Read for ReadWithin<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.until.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        let read = self.socket.read(buffer);
        self.socket.set_read_timeout(None)?;
        read
    }
}
