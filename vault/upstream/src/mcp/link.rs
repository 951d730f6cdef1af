//! One session's connection to its wrapped server.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use http::HeaderValue;
use policy::{Checked, McpKind, Request};
use protocol::json::Json;
use protocol::limits::STREAM_MESSAGE_BYTES;
use protocol::mcp::{Ending, FromServer};
use redact::{Redacted, Redactor};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::cache::locked;
use crate::client_stream::ClientStream;

/// The tokens of several refreshes.
const KEYS_REMEMBERED: usize = 24;
/// How long a local server whose input has closed may go on writing to its standard error.
const TIME_TO_DRAIN_ERRORS: Duration = Duration::from_secs(5);

/// Fails if the audit log cannot tell.
pub type IsLocked = Box<dyn Fn() -> Result<bool> + Send + Sync>;

/// The way from the server to the broker, which is the stream of the long exchange.
pub(crate) struct ToClient {
    pub stream: Arc<dyn ClientStream>,
    pub is_locked: IsLocked,
}

pub(crate) struct ServerLink {
    pub(super) to_client: Arc<ToClient>,
    /// `None` for a remote server.
    pub(super) local: Option<LocalProcess>,
    /// The ids of the requests that have no answer yet.
    unanswered: Mutex<HashSet<String>>,
    /// A remote server's name for the session.
    pub session_id: Mutex<Option<HeaderValue>>,
    /// What a remote server has been sent lately, and the other stored keys. The server could repeat any, on any of its streams.
    pub(super) newest_keys: Arc<Mutex<Redactor>>,
}

pub(super) struct LocalProcess {
    /// The server's standard input closes when this is dropped.
    pub input: mpsc::Sender<Line>,
    /// The supervisor ends the server when it reads a byte here.
    pub supervisor: UnixStream,
    /// The task that copies the server's standard error, and ends when that closes.
    pub passing_errors: JoinHandle<()>,
}

pub(super) struct Line {
    pub text: String,
    /// The line is dropped if its call ends before its turn comes.
    pub written: oneshot::Sender<()>,
}

/// A request whose answer the broker is looking out for.
pub(crate) struct AwaitedRequest<'a> {
    link: &'a ServerLink,
    id: &'a str,
    /// The stream of the request's own exchange, on which the broker says how the request ended.
    stream: &'a dyn ClientStream,
}

impl ToClient {
    /// Waits while the agent's client is not reading, and so holds the server back.
    pub(super) async fn send(&self, mut event: FromServer) {
        if event.servers_text().is_some() {
            match (self.is_locked)() {
                Ok(false) => {}
                // The lock itself ends the open requests.
                Ok(true) => return,
                Err(_) => event = FromServer::Withheld,
            }
        }
        let mut message = Redacted::clean_message(&event);
        // Marks and escapes can make a message too long for a frame.
        if message.size() > STREAM_MESSAGE_BYTES {
            let text = event.servers_text().unwrap_or_default();
            message = Redacted::clean_message(&FromServer::too_long(text.as_bytes()));
        }
        drop(event);
        // Sending fails only once the session has ended.
        let _ = self.stream.send_message(message).await;
    }
}

impl ServerLink {
    pub fn new(to_client: ToClient) -> Self {
        Self {
            to_client: Arc::new(to_client),
            local: None,
            unanswered: Mutex::default(),
            session_id: Mutex::default(),
            newest_keys: Arc::default(),
        }
    }

    /// Has a local server's processes ended.
    pub fn end_local_server(&self) {
        if let Some(local) = &self.local {
            let _ = (&local.supervisor).write_all(&[0]);
        }
    }

    pub async fn close(self) {
        if let Some(LocalProcess { input, passing_errors, .. }) = self.local {
            drop(input);
            let _ = tokio::time::timeout(TIME_TO_DRAIN_ERRORS, passing_errors).await;
        }
    }

    /// If the request calls a tool, has the broker list the server's tools anew, and waits until it has.
    pub async fn list_tools_again(&self, checked: &Checked, stream: &dyn ClientStream) -> Result<()> {
        let Request::Mcp(request) = checked.request() else { return Ok(()) };
        let (McpKind::Tool, Some(id)) = (request.kind, &request.id) else { return Ok(()) };
        stream.open_window()?;
        self.send_event(FromServer::ListTools { id: id.clone() }).await;
        ensure!(
            stream.next_message::<Ending>().await? == Ending::ToolsListed,
            "the server did not list its tools after the approval, so this one may have changed. Nothing was sent"
        );
        Ok(())
    }

    /// To be called before the request is sent. The broker takes the open window as the sign that it may have been.
    pub fn await_answer<'a>(&'a self, id: &'a str, stream: &'a dyn ClientStream) -> Result<AwaitedRequest<'a>> {
        stream.open_window()?;
        ensure!(locked(&self.unanswered).insert(id.to_owned()), "a request with this id is still running");
        Ok(AwaitedRequest { link: self, id, stream })
    }

    /// To be called before the keys are sent, since a stream that is open could repeat them ahead of the reply.
    pub fn note_keys(&self, keys: &Redactor) {
        locked(&self.newest_keys).keep_newest(keys, KEYS_REMEMBERED);
    }

    pub fn newest_keys_and(&self, own: &Redactor) -> Redactor {
        let mut keys = locked(&self.newest_keys).clone();
        keys.keep_newest(own, usize::MAX);
        keys
    }

    /// Sends an event in our own words, which need no redaction.
    pub async fn send_event(&self, event: FromServer) {
        self.to_client.send(event).await;
    }

    pub async fn pass_on(&self, message: &[u8], redactor: &Redactor) {
        self.to_client.send(redacted(message, redactor)).await;
    }
}

impl AwaitedRequest<'_> {
    pub async fn ending(&self) -> Ending {
        let ending = self.stream.next_message().await.unwrap_or(Ending::Unanswered);
        locked(&self.link.unanswered).remove(self.id);
        ending
    }

    /// Has the broker give up on the request, unless the answer is on its way there.
    pub async fn say_no_more_comes(&self) {
        self.link.send_event(FromServer::NoMore { id: self.id.to_owned() }).await;
    }
}

impl Drop for AwaitedRequest<'_> {
    /// If the call was ended from our side, as the lock does, a local server is told to stop work on it.
    fn drop(&mut self) {
        let was_unanswered = locked(&self.link.unanswered).remove(self.id);
        let Some(local) = self.link.local.as_ref().filter(|_| was_unanswered) else { return };
        let (input, text) = (local.input.clone(), cancellation_of(self.id));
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
