//! One session's tie to its guarded server.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use http::HeaderValue;
use protocol::json::Json;
use protocol::mcp::{Ending, FromServer};
use redact::Redactor;
use tokio::sync::{mpsc, oneshot};

use crate::cache::locked;

/// The tokens of several refreshes.
const KEYS_REMEMBERED: usize = 24;

/// Whoever is to hear the server.
pub trait Listener: Send + Sync {
    /// Waits while the client is not reading, and so holds the server back.
    fn hear(&self, said: FromServer) -> BoxFuture<'_, ()>;
}

pub struct ServerLink {
    listener: Arc<dyn Listener>,
    /// A local server's.
    pub(super) input: Option<mpsc::Sender<Line>>,
    /// To the process that started a local server.
    pub(super) starter: Option<UnixStream>,
    /// By the requests' ids.
    waiting: Mutex<HashMap<String, oneshot::Sender<Ending>>>,
    /// A remote server's name for the session.
    pub(crate) session_id: Mutex<Option<HeaderValue>>,
    /// What a remote server has been sent lately, and the other stored keys. It could repeat any, on any of its streams.
    pub(super) newest_keys: Arc<Mutex<Redactor>>,
}

pub(super) struct Line {
    pub text: String,
    /// The line is dropped if its call ends before its turn comes.
    pub written: oneshot::Sender<()>,
}

/// A request whose answer the broker is looking out for.
pub(crate) struct Awaited<'a> {
    link: &'a ServerLink,
    id: &'a str,
    ending: oneshot::Receiver<Ending>,
}

impl ServerLink {
    pub fn remote(listener: Arc<dyn Listener>) -> Self {
        Self {
            listener,
            input: None,
            starter: None,
            waiting: Mutex::default(),
            session_id: Mutex::default(),
            newest_keys: Arc::default(),
        }
    }

    /// Has a local server's processes ended. They hold its keys, whether or not a call reaches them.
    pub fn end_local_server(&self) {
        if let Some(mut starter) = self.starter.as_ref() {
            let _ = starter.write_all(&[0]);
        }
    }

    /// The broker's word on a request. False if no such request has been sent.
    pub fn end_request(&self, id: &str, ending: Ending) -> bool {
        locked(&self.waiting).remove(id).is_some_and(|waiting| waiting.send(ending).is_ok())
    }

    /// Has the broker list the server's tools anew, for the call of this id, and waits until it has.
    pub async fn list_tools_anew(&self, id: &str) -> Result<()> {
        let mut awaited = self.await_answer(id)?;
        self.tell(FromServer::ListTools { id: id.to_owned() }).await;
        ensure!(
            awaited.ending().await == Ending::ToolsListed,
            "the server did not list its tools after the approval, so this one may have changed. Nothing was sent"
        );
        Ok(())
    }

    pub(crate) fn await_answer<'a>(&'a self, id: &'a str) -> Result<Awaited<'a>> {
        let (sender, ending) = oneshot::channel();
        let mut waiting = locked(&self.waiting);
        ensure!(!waiting.contains_key(id), "a request with this id is still running");
        waiting.insert(id.to_owned(), sender);
        Ok(Awaited { link: self, id, ending })
    }

    /// Before they are sent, since a stream that is open could repeat them ahead of the reply.
    pub(crate) fn note_keys(&self, keys: &Redactor) {
        locked(&self.newest_keys).keep_newest(keys, KEYS_REMEMBERED);
    }

    pub(crate) fn newest_keys_and(&self, own: &Redactor) -> Redactor {
        let mut keys = locked(&self.newest_keys).clone();
        keys.keep_newest(own, usize::MAX);
        keys
    }

    /// For our own words, which need no redaction.
    pub(crate) async fn tell(&self, event: FromServer) {
        self.listener.hear(event).await;
    }

    pub(crate) async fn pass_on(&self, message: &[u8], redactor: &Redactor) {
        self.listener.hear(redacted(message, redactor)).await;
    }
}

impl Awaited<'_> {
    pub async fn ending(&mut self) -> Ending {
        (&mut self.ending).await.unwrap_or(Ending::Unanswered)
    }

    /// Has the broker give up on it, unless the answer is on its way there.
    pub async fn say_no_more_comes(&self) {
        self.link.tell(FromServer::NoMore { id: self.id.to_owned() }).await;
    }
}

impl Drop for Awaited<'_> {
    /// The call was ended from our side, by the lock for one. A local server is told to stop work on it.
    fn drop(&mut self) {
        let was_waiting = locked(&self.link.waiting).remove(self.id).is_some();
        let Some(input) = self.link.input.clone().filter(|_| was_waiting) else { return };
        let text = cancellation_of(self.id);
        tokio::spawn(async move {
            let (written, was_written) = oneshot::channel();
            let _ = input.try_send(Line { text: text + "\n", written });
            let _ = was_written.await;
        });
    }
}

/// The notification that cancels the request of this id, which is given as JSON.
pub(crate) fn cancellation_of(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#)
}

/// The only way from a server's bytes to the broker.
pub(super) fn redacted(message: &[u8], redactor: &Redactor) -> FromServer {
    let text = String::from_utf8_lossy(message);
    let text = text.trim_start_matches('\u{feff}').trim();
    match Json::parse(text) {
        Some(json) => FromServer::Message(redactor.json(json).into_raw()),
        None => FromServer::Text(redactor.scrub(text).into_owned()),
    }
}
