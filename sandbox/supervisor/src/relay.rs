//! Copying bytes between streams, unread.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::Result;

pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// Until either side ends. `io::copy` would splice, which holds a pipe locked for as long as it waits.
pub(crate) fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(length @ 1..) if to.write_all(&buffer[..length]).is_ok() => {}
            _ => return,
        }
    }
}

/// In both directions, until `far` has ended.
pub(crate) fn join(near: &UnixStream, far: &UnixStream) -> Result<()> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            copy(near, far);
            far.shutdown(Shutdown::Write)
        })?;
        copy(far, near);
        let _ = far.shutdown(Shutdown::Both);
        Ok(near.shutdown(Shutdown::Both)?)
    })
}
