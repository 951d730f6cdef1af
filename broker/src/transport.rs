//! The transport under rmcp. It sees to it that every request gets one answer, and bounds those in flight.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use protocol::limits::CALLS_IN_FLIGHT;
use protocol::operation::Operation;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, ErrorData, RequestId, ServerJsonRpcMessage};
use serde_json::Value;
use tokio::sync::Notify;

use crate::incoming::{self, Incoming};
use crate::link::Link;
use crate::outgoing;
use crate::stdio::{Input, Output};

pub struct Transport {
    input: Input,
    shared: Arc<Shared>,
}

struct Shared {
    output: Output,
    link: Arc<Link>,
    unanswered: Mutex<Unanswered>,
    answered: Notify,
}

#[derive(Default)]
struct Unanswered {
    requests: HashSet<RequestId>,
    /// Errors that the transport itself has yet to write.
    errors: usize,
}

impl Transport {
    pub fn new(input: Input, output: Output, link: Arc<Link>) -> Self {
        Self { input, shared: Arc::new(Shared { output, link, unanswered: Mutex::default(), answered: Notify::new() }) }
    }

    fn admit(&self, incoming: Incoming) -> Option<ClientJsonRpcMessage> {
        match incoming {
            Incoming::Message(message) => return self.track(*message),
            Incoming::Bad { id, error, is_call } => {
                let problem = is_call.then(|| error.message.to_string());
                self.answer(outgoing::error(id.as_ref(), &error), problem);
            }
            Incoming::Batch(ids) if !ids.is_empty() => {
                let error = ErrorData::invalid_request("batches are not supported: send one message a line", None);
                self.answer(ids.iter().map(|id| outgoing::error(Some(id), &error)).collect(), None);
            }
            Incoming::Batch(_) | Incoming::Ignored => {}
        }
        None
    }

    fn track(&self, message: ClientJsonRpcMessage) -> Option<ClientJsonRpcMessage> {
        match &message {
            ClientJsonRpcMessage::Request(request)
                if !self.shared.update(|open| open.requests.insert(request.id.clone())) =>
            {
                let error = ErrorData::invalid_request("a request with this id is still running", None);
                self.answer(outgoing::error(Some(&request.id), &error), None);
                return None;
            }
            ClientJsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.shared.update(|open| open.requests.remove(id));
                }
            }
            _ => {}
        }
        Some(message)
    }

    /// Writes an error of our own, once the call that it refuses, if any, is on record.
    fn answer(&self, error: Value, refused_call: Option<String>) {
        let shared = self.shared.clone();
        shared.update(|open| open.errors += 1);
        tokio::spawn(async move {
            if let Some(problem) = refused_call {
                let operation = Operation::Malformed { tool: "unknown".to_owned(), preset: String::new(), problem };
                shared.link.call(None, operation, true).finish().await;
            }
            shared.output.write(outgoing::terminated(&error, 0)).await;
            shared.update(|open| open.errors -= 1);
        });
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut Unanswered) -> T) -> T {
        self.answered.notify_one();
        change(&mut self.unanswered.lock().expect("a panic ends the process"))
    }

    async fn fewer_unanswered_than(&self, limit: usize) {
        let count = || self.unanswered.lock().map_or(0, |open| open.requests.len() + open.errors);
        while count() >= limit {
            self.answered.notified().await;
        }
    }
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = Infallible;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let shared = self.shared.clone();
        async move {
            let id = match &message {
                ServerJsonRpcMessage::Response(response) => Some(response.id.clone()),
                ServerJsonRpcMessage::Error(error) => error.id.clone(),
                _ => None,
            };
            let line = outgoing::line(&message);
            drop(message);
            shared.output.write(line).await;
            shared.update(|open| id.map(|id| open.requests.remove(&id)));
            Ok(())
        }
    }

    /// rmcp drops this future whenever it has other work, so no line is held across an `await`.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            self.shared.fewer_unanswered_than(CALLS_IN_FLIGHT).await;
            let line = tokio::select! {
                line = self.input.recv() => line,
                () = self.shared.link.gone() => None,
            };
            let Some(line) = line else {
                // rmcp would give running calls only five more seconds.
                self.shared.link.end_input();
                self.shared.fewer_unanswered_than(1).await;
                return None;
            };
            if let Some(message) = self.admit(incoming::parse(&line)) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
