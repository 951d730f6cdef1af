//! The read-only page. This process never opens the store.

mod chart;
mod html;
mod pages;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use ring::hmac;
use vault::home::Home;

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
    port: u16,
    /// The token is this key's tag, so that comparing it takes constant time.
    key: hmac::Key,
    tally: Mutex<chart::Tally>,
}

type Page = Response<Full<Bytes>>;

pub fn serve(home: Home, port: u16) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port))
            .await
            .with_context(|| format!("cannot listen on port {port}. Choose another with --port"))?;
        let key =
            hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new()).ok().context("no random bytes")?;
        let site = Arc::new(Site { home, port: listener.local_addr()?.port(), key, tally: Mutex::default() });
        println!("http://127.0.0.1:{}/?token={}", site.port, hex::encode(hmac::sign(&site.key, b"")));
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            let site = site.clone();
            let answer = move |request: Request<_>| {
                let (site, request) = (site.clone(), request.map(drop));
                async move {
                    Ok::<_, Infallible>(
                        tokio::task::spawn_blocking(move || site.answer(&request)).await.unwrap_or_default(),
                    )
                }
            };
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)),
            );
        }
    })
}

impl Site {
    fn answer(&self, request: &Request<()>) -> Page {
        let mut page = self.admit(request).unwrap_or_else(|| {
            self.route(request).unwrap_or_else(|error| plain(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")))
        });
        page.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        page
    }

    /// The answer for a request that may not see a page, or that has just brought the token.
    fn admit(&self, request: &Request<()>) -> Option<Page> {
        let values = |name| request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        // Another name that resolves to us is how a web page would get in.
        let hosts: Vec<&str> = values(header::HOST).collect();
        if !["127.0.0.1", "localhost"].iter().any(|name| hosts == [format!("{name}:{}", self.port)]) {
            return Some(plain(StatusCode::MISDIRECTED_REQUEST, "This page is only served as 127.0.0.1 or localhost."));
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Some(plain(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only."));
        }
        let is_token = |text: &&str| hex::decode(text).is_ok_and(|tag| hmac::verify(&self.key, b"", &tag).is_ok());
        let cookie = format!("mcp-warden-{}=", self.port);
        if let Some(token) = request
            .uri()
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|pair| pair.strip_prefix("token="))
            .find(is_token)
        {
            let redirect = Response::builder().status(StatusCode::SEE_OTHER).header(header::LOCATION, "/");
            return Some(
                redirect
                    .header(header::SET_COOKIE, format!("{cookie}{token}; Path=/; HttpOnly; SameSite=Strict"))
                    .body(Full::default())
                    .unwrap_or_default(),
            );
        }
        let has_token = values(header::COOKIE)
            .flat_map(|line| line.split(';'))
            .filter_map(|pair| pair.trim().strip_prefix(&cookie))
            .any(|token| is_token(&token));
        (!has_token).then(|| plain(StatusCode::UNAUTHORIZED, "Open the URL that `mcp-warden web` printed."))
    }

    fn route(&self, request: &Request<()>) -> Result<Page> {
        let query = request.uri().query().unwrap_or_default();
        let html = match request.uri().path() {
            "/style.css" => return Ok(typed("text/css", include_str!("style.css").to_owned())),
            "/live.js" => return Ok(typed("text/javascript", include_str!("live.js").to_owned())),
            "/favicon.ico" => return Ok(plain(StatusCode::NO_CONTENT, "")),
            "/" => Some(pages::overview(&self.home, &self.tally)?),
            "/presets" => Some(pages::presets(&self.home)?),
            "/audit" => Some(pages::audit(&self.home, query)?),
            path => path
                .strip_prefix("/presets/")
                .map(|name| pages::preset(&self.home, &percent_encoding::percent_decode_str(name).decode_utf8_lossy()))
                .transpose()?
                .flatten(),
        };
        Ok(html.map_or_else(
            || plain(StatusCode::NOT_FOUND, "There is no such page."),
            |html| typed("text/html", html.into_text()),
        ))
    }
}

fn typed(kind: &str, body: String) -> Page {
    Response::builder()
        .header(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))
        .body(body.into())
        .unwrap_or_default()
}

fn plain(status: StatusCode, text: &str) -> Page {
    let mut page = typed("text/plain", text.to_owned());
    *page.status_mut() = status;
    page
}
