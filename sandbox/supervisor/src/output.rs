//! The supervisor's lines on standard error. A line that nobody can read is no reason to leave a command unsupervised.

use std::io::Write;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use protocol::text::visible;

/// A pipe that has room at all takes this much without waiting.
const PIPE_BYTES: usize = nix::libc::PIPE_BUF;
const MILLISECONDS_TO_WAIT: u16 = 2000;

/// Whether the last line was given up on. The next does not wait again.
static IS_FULL: AtomicBool = AtomicBool::new(false);

/// The command shares standard error and can fill it, so a line that finds no room is dropped.
pub(crate) fn tell(line: impl AsRef<str>) {
    let mut standard_error = std::io::stderr().lock();
    for piece in format!("{}\n", line.as_ref()).as_bytes().chunks(PIPE_BYTES) {
        let wait = if IS_FULL.load(Ordering::Relaxed) { 0 } else { MILLISECONDS_TO_WAIT };
        let mut ready = Err(Errno::EINTR);
        while ready == Err(Errno::EINTR) {
            ready = poll(&mut [PollFd::new(standard_error.as_fd(), PollFlags::POLLOUT)], wait);
        }
        IS_FULL.store(ready == Ok(0), Ordering::Relaxed);
        if ready == Ok(0) || standard_error.write_all(piece).is_err() {
            return;
        }
    }
}

pub(crate) fn warn(warning: impl AsRef<str>) {
    tell(format!("warning: {}", visible(warning.as_ref())));
}
