//! The requests that wait for the server's answer.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use protocol::mcp::Ending;
use serde_json::value::RawValue;
use tokio::sync::{SetOnce, mpsc};

use super::message::{ResponseBody, member};

#[derive(Default)]
pub struct Requests {
    /// The open requests, by their ids.
    open: Mutex<HashMap<String, Open>>,
    /// Set once no more responses can come, to the reason.
    closed: SetOnce<Ending>,
}

struct Open {
    events: mpsc::UnboundedSender<RequestEvent>,
    /// The request's `_meta`.
    meta: Option<Box<RawValue>>,
    progress_token: Option<String>,
}

pub enum RequestEvent {
    Progress,
    /// How the listing of tools that the vault asked for has ended.
    Listing(Ending),
    Response(ResponseBody),
    Ended(Ending),
}

/// The events of one open request. The request is forgotten when this is dropped.
pub struct RequestEvents<'a> {
    requests: &'a Requests,
    id: &'a str,
    pub events: mpsc::UnboundedReceiver<RequestEvent>,
}

impl Requests {
    pub fn begin<'a>(&'a self, id: &'a str, meta: Option<&RawValue>) -> RequestEvents<'a> {
        let progress_token = meta.and_then(|meta| member(meta.get(), &["progressToken"])).map(str::to_owned);
        let (sender, events) = mpsc::unbounded_channel();
        self.open().insert(id.to_owned(), Open { events: sender, meta: meta.map(RawValue::to_owned), progress_token });
        RequestEvents { requests: self, id, events }
    }

    /// Gives the request its last event. Returns whether a request with this id was open.
    pub fn end(&self, id: &str, event: RequestEvent) -> bool {
        self.open().remove(id).is_some_and(|open| open.events.send(event).is_ok())
    }

    pub fn notify(&self, id: &str, event: RequestEvent) {
        if let Some(open) = self.open().get(id) {
            let _ = open.events.send(event);
        }
    }

    pub fn meta_of(&self, id: &str) -> Option<Box<RawValue>> {
        self.open().get(id)?.meta.clone()
    }

    pub fn end_all(&self, ending: Ending) {
        for (_, open) in self.open().drain() {
            let _ = open.events.send(RequestEvent::Ended(ending));
        }
    }

    pub fn close(&self, ending: Ending) {
        let _ = self.closed.set(ending);
        self.end_all(ending);
    }

    pub fn closed(&self) -> Option<Ending> {
        self.closed.get().copied()
    }

    pub async fn until_closed(&self) {
        self.closed.wait().await;
    }

    pub fn note_progress(&self, token: &str) {
        for open in self.open().values().filter(|open| open.progress_token.as_deref() == Some(token)) {
            let _ = open.events.send(RequestEvent::Progress);
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, Open>> {
        self.open.lock().expect("a panic ends the process")
    }
}

impl Drop for RequestEvents<'_> {
    /// A later request may have the same id by now, and must stay.
    fn drop(&mut self) {
        self.events.close();
        let mut open = self.requests.open();
        if open.get(self.id).is_some_and(|open| open.events.is_closed()) {
            open.remove(self.id);
        }
    }
}
