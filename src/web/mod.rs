//! The read-only page. This process never opens the store.

mod access;
mod audit_page;
mod chart;
mod html;
mod layout;
mod pages;
mod response;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use state::home::Home;
use tokio::net::TcpListener;

use self::access::{Access, Admission};
use self::response::{Response, plain, typed};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Site {
    home: Home,
    access: Access,
    tally: Mutex<chart::Tally>,
}

pub fn serve(home: Home, port: u16) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(listen(home, port))
}

async fn listen(home: Home, port: u16) -> Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}. Choose another with --port"))?;
    let access = Access::new(listener.local_addr()?.port())?;
    println!("{}", access.url_with_token());

    let site = Arc::new(Site { home, access, tally: Mutex::default() });
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let site = site.clone();
        let service = service_fn(move |request| answer_on_a_thread(site.clone(), request));
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(connection);
    }
}

/// Reading the log blocks, and must not hold up other connections.
async fn answer_on_a_thread(site: Arc<Site>, request: Request<Incoming>) -> Result<Response, Infallible> {
    let without_body = request.map(drop);
    let answered = tokio::task::spawn_blocking(move || site.answer(&without_body)).await;
    Ok(answered.unwrap_or_default())
}

impl Site {
    fn answer(&self, request: &Request<()>) -> Response {
        let outcome = match self.access.admit(request) {
            Admission::Granted => self.route(request),
            Admission::Answered(response) => Ok(response),
        };
        let mut response =
            outcome.unwrap_or_else(|error| plain(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")));
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn route(&self, request: &Request<()>) -> Result<Response> {
        let page = match request.uri().path() {
            "/style.css" => return Ok(typed("text/css", include_str!("style.css").to_owned())),
            "/live.js" => return Ok(typed("text/javascript", include_str!("live.js").to_owned())),
            "/favicon.ico" => return Ok(plain(StatusCode::NO_CONTENT, "")),
            "/" => Some(pages::overview(&self.home, &self.tally)?),
            "/presets" => Some(pages::presets(&self.home)?),
            "/audit" => Some(audit_page::page(&self.home, request.uri().query().unwrap_or_default())?),
            path if let Some(encoded_name) = path.strip_prefix("/presets/") => {
                let name = percent_encoding::percent_decode_str(encoded_name).decode_utf8_lossy();
                pages::preset(&self.home, &name)?
            }
            _ => None,
        };
        Ok(match page {
            Some(html) => typed("text/html", html.into_text()),
            None => plain(StatusCode::NOT_FOUND, "There is no such page."),
        })
    }
}
