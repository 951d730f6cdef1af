//! The transport under rmcp. It makes sure that every request gets one response, and limits the requests in flight.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use protocol::limits::CALLS_IN_FLIGHT;
use protocol::verdict::{Refused, Verdict};
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use serde_json::Value;
use tokio::sync::Notify;

use crate::incoming::{self, Incoming};
use crate::link::Link;
use crate::outgoing;
use crate::stdio::{Input, Line, Output};

const QUEUE_BYTES: usize = 8 << 20;
/// What a queued call takes besides its text.
const CALL_OVERHEAD: usize = 2048;

pub struct Transport {
    input: Input,
    input_ended: bool,
    /// Calls that wait for their turn. Input is still read meanwhile, so a cancellation gets through.
    queue: VecDeque<QueuedCall>,
    shared: Arc<Shared>,
}

struct QueuedCall {
    request: JsonRpcRequest<ClientRequest>,
    bytes: usize,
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
        Self {
            input,
            input_ended: false,
            queue: VecDeque::new(),
            shared: Arc::new(Shared { output, link, unanswered: Mutex::default(), answered: Notify::new() }),
        }
    }

    /// Returns the message if rmcp should handle it now. A tool call is queued, and a bad line is answered here.
    fn admit(&mut self, line: &Line) -> Option<ClientJsonRpcMessage> {
        match incoming::parse(line) {
            Incoming::Message(message) => match (*message, line) {
                (ClientJsonRpcMessage::Request(request), Line::Whole(text))
                    if matches!(request.request, ClientRequest::CallToolRequest(_)) =>
                {
                    self.enqueue(QueuedCall { request, bytes: text.len() + CALL_OVERHEAD });
                }
                (message, _) => return self.track(message),
            },
            Incoming::Bad { id, error, is_call } => {
                let problem = is_call.then(|| error.message.to_string());
                self.send_error(outgoing::error(id.as_ref(), &error), problem);
            }
            Incoming::Batch(ids) if !ids.is_empty() => {
                let error = ErrorData::invalid_request("batches are not supported: send one message a line", None);
                self.send_error(ids.iter().map(|id| outgoing::error(Some(id), &error)).collect(), None);
            }
            Incoming::Batch(_) | Incoming::Ignored => {}
        }
        None
    }

    fn enqueue(&mut self, call: QueuedCall) {
        let queued_bytes: usize = self.queue.iter().map(|queued| queued.bytes).sum();
        if self.queue.is_empty() || queued_bytes + call.bytes <= QUEUE_BYTES {
            self.queue.push_back(call);
            return;
        }
        let problem = format!(
            "{CALLS_IN_FLIGHT} calls are in flight and {QUEUE_BYTES} bytes more are waiting. Wait for answers first"
        );
        let error = ErrorData::invalid_request(problem.clone(), None);
        self.send_error(outgoing::error(Some(&call.request.id), &error), Some(problem));
    }

    /// Notes which requests still need an answer. Returns the message, unless its id is in use.
    fn track(&mut self, message: ClientJsonRpcMessage) -> Option<ClientJsonRpcMessage> {
        match &message {
            ClientJsonRpcMessage::Request(request) => {
                let is_new = self.shared.update(|open| open.requests.insert(request.id.clone()));
                if !is_new {
                    let error = ErrorData::invalid_request("a request with this id is still running", None);
                    self.send_error(outgoing::error(Some(&request.id), &error), None);
                    return None;
                }
            }
            ClientJsonRpcMessage::Notification(notification) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.shared.update(|open| open.requests.remove(id));
                    self.queue.retain(|call| call.request.id != *id);
                }
            }
            _ => {}
        }
        Some(message)
    }

    /// Writes an error of our own. If the error refuses a tool call, the vault records that call first.
    fn send_error(&self, error: Value, refused_call: Option<String>) {
        let shared = self.shared.clone();
        shared.update(|open| open.errors += 1);
        tokio::spawn(async move {
            if let Some(problem) = refused_call {
                let refused = Refused::unreadable("unknown", "", problem);
                shared.link.call(None, Verdict::Refused(refused), None).reply().await;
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

    fn unanswered(&self) -> usize {
        self.unanswered.lock().map_or(0, |open| open.requests.len() + open.errors)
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
            shared.update(|open| {
                if let Some(id) = id {
                    open.requests.remove(&id);
                }
            });
            Ok(())
        }
    }

    /// rmcp drops this future whenever it has other work, so no line is held across an `await`.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let unanswered = self.shared.unanswered();
            if unanswered < CALLS_IN_FLIGHT
                && let Some(call) = self.queue.pop_front()
            {
                if let Some(message) = self.track(ClientJsonRpcMessage::Request(call.request)) {
                    return Some(message);
                }
                continue;
            }
            // The end of input is reported only after the last response, since rmcp would give running calls five more seconds.
            if self.input_ended && unanswered == 0 {
                return None;
            }
            // Input is no longer read from a client that reads none of its responses.
            let reads_input = !self.input_ended && unanswered < CALLS_IN_FLIGHT + CALLS_IN_FLIGHT / 2;
            let line = tokio::select! {
                line = self.input.recv(), if reads_input => line,
                () = self.shared.link.vault.gone(), if !self.input_ended => None,
                () = self.shared.answered.notified() => continue,
            };
            let Some(line) = line else {
                self.input_ended = true;
                self.shared.link.end_input();
                continue;
            };
            if let Some(message) = self.admit(&line) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
