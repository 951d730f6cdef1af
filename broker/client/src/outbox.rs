//! The one handle on the socket's writing half, so that a client can hang up while its exchanges still exist.

use std::sync::{Arc, Mutex, MutexGuard};

use channel::Sender;
use protocol::message::ToVault;

#[derive(Clone)]
pub(crate) struct Outbox(Arc<Mutex<Option<Sender<ToVault>>>>);

impl Outbox {
    pub fn new(sender: Sender<ToVault>) -> Self {
        Self(Arc::new(Mutex::new(Some(sender))))
    }

    /// Returns whether the frame was queued.
    pub fn send(&self, frame: &ToVault, chunk: Vec<u8>) -> bool {
        locked(&self.0).as_ref().is_some_and(|sender| sender.send_with_chunk(frame, chunk).is_ok())
    }

    pub async fn flush(&self) {
        let written = locked(&self.0).as_ref().map(Sender::flush);
        if let Some(mut written) = written {
            written.wait().await;
        }
    }

    pub fn hang_up(&self) {
        locked(&self.0).take();
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
