//! Waiting for the authorization response, which the browser brings to a loopback port or the user pastes.

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use protocol::login::AuthorizationResponse;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(600);
const WRONG_PASTE: &str =
    "That is not the answer to this link. Paste the whole address that starts with http://127.0.0.1";

pub struct Callback {
    listener: TcpListener,
    pub port: u16,
}

/// Accepts only a response that has our `state`, so that nobody else can end the wait.
#[derive(Clone)]
struct Inbox {
    state: String,
    responses: mpsc::UnboundedSender<AuthorizationResponse>,
}

impl Callback {
    pub async fn listen(port: Option<u16>) -> Result<Self> {
        let port = port.unwrap_or(0);
        let listener = TcpListener::bind(("127.0.0.1", port))
            .await
            .with_context(|| format!("cannot listen on port {port}. Free it, or choose another with --port"))?;
        Ok(Self { port: listener.local_addr()?.port(), listener })
    }

    pub async fn response(self, state: &str) -> Result<AuthorizationResponse> {
        let (responses, mut received) = mpsc::unbounded_channel();
        let inbox = Inbox { state: state.to_owned(), responses };
        tokio::spawn(serve(self.listener, inbox.clone()));
        // A plain thread, since the runtime waits for its own blocking threads when it shuts down.
        std::thread::spawn(move || read_pasted(&inbox));
        let response = tokio::time::timeout(TIME_TO_SIGN_IN, received.recv()).await;
        response.ok().flatten().context("nobody signed in within ten minutes. Run the command again")
    }
}

impl Inbox {
    /// Returns whether `address` held the response that is awaited.
    fn offer(&self, address: &str) -> bool {
        let query = address.trim().split(['?', '#']).nth(1).unwrap_or_default();
        let response: AuthorizationResponse = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let is_ours = response.get("state").is_some_and(|state| state.as_bytes().ct_eq(self.state.as_bytes()).into());
        is_ours && self.responses.send(response).is_ok()
    }

    /// The page repeats nothing of the request.
    fn page_for(&self, request: &Request<Incoming>) -> Response<String> {
        let (status, text) = if self.offer(&request.uri().to_string()) {
            (StatusCode::OK, "mcp-warden has the answer. Close this page, and see the terminal for the result.")
        } else {
            (
                StatusCode::BAD_REQUEST,
                "This is not the answer that mcp-warden waits for. Open the link that it printed.",
            )
        };
        let page = Response::builder().status(status).header(CONTENT_TYPE, "text/plain; charset=utf-8");
        page.body(text.to_owned()).expect("the header is valid")
    }
}

async fn serve(listener: TcpListener, inbox: Inbox) {
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let inbox = inbox.clone();
        let service = service_fn(move |request| std::future::ready(Ok::<_, Infallible>(inbox.page_for(&request))));
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

fn read_pasted(inbox: &Inbox) {
    for line in std::io::stdin().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
        // The link has our `state` too, and is what the clipboard held last.
        if !line.contains("code_challenge=") && inbox.offer(&line) {
            return;
        }
        // `eprintln!` would end the login if standard error were closed.
        let _ = writeln!(std::io::stderr(), "{WRONG_PASTE}");
    }
}
