//! Who may see the pages: whoever has the token that `web` printed.

use anyhow::{Context, Result};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use ring::hmac;
use ring::rand::{self, SystemRandom};

use super::response::{Response, asset, plain, typed, with_status};

pub struct Access {
    port: u16,
    /// The token is this key's tag, so that comparing it takes constant time.
    key: hmac::Key,
    /// A slash and a random name, which start the path of every page. Browsers send a cookie to every port of its host,
    /// but only under its `Path`, so another server on 127.0.0.1 would have to know this prefix to get ours.
    prefix: String,
}

pub enum Admission<'a> {
    /// The path is the request's, without the prefix.
    Granted { path: &'a str },
    /// The response to a request that is refused, has just brought the token, or needs no token.
    Answered(Response),
}

impl Access {
    pub fn new(port: u16) -> Result<Self> {
        let random = SystemRandom::new();
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &random).ok().context("no random bytes")?;
        let name: [u8; 16] = rand::generate(&random).ok().context("no random bytes")?.expose();
        Ok(Self { port, key, prefix: format!("/{}", hex::encode(name)) })
    }

    /// The prefix may appear only in responses to requests that have the token.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn url_with_token(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, hex::encode(hmac::sign(&self.key, b"")))
    }

    pub fn admit<'a>(&self, request: &'a Request<()>) -> Admission<'a> {
        let response = if !self.is_addressed_to_us(request) {
            plain(StatusCode::MISDIRECTED_REQUEST, "This page is only served as 127.0.0.1 or localhost.")
        } else if ![Method::GET, Method::HEAD].contains(request.method()) {
            plain(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only.")
        } else if let Some(asset) = asset(request.uri().path()) {
            asset
        } else if let Some(token) = self.token_in_query(request) {
            self.move_token_to_cookie(token)
        } else if let Some(path) = self.admitted_path(request) {
            return Admission::Granted { path };
        } else {
            with_status(StatusCode::UNAUTHORIZED, typed("text/html", include_str!("assets/outside.html")))
        };
        Admission::Answered(response)
    }

    /// Stops DNS rebinding, in which another site's name resolves to this port.
    fn is_addressed_to_us(&self, request: &Request<()>) -> bool {
        let hosts: Vec<&str> = header_values(request, header::HOST).collect();
        ["127.0.0.1", "localhost"].iter().any(|name| hosts == [format!("{name}:{}", self.port)])
    }

    fn token_in_query<'a>(&self, request: &'a Request<()>) -> Option<&'a str> {
        let pairs = request.uri().query()?.split('&');
        pairs.filter_map(|pair| pair.strip_prefix("token=")).find(|token| self.is_token(token))
    }

    /// The cookie is checked first, so that the time of an answer tells a stranger nothing about the prefix.
    fn admitted_path<'a>(&self, request: &'a Request<()>) -> Option<&'a str> {
        if !self.has_token_in_cookie(request) {
            return None;
        }
        match request.uri().path().strip_prefix(&self.prefix)? {
            "" => Some("/"),
            path => path.starts_with('/').then_some(path),
        }
    }

    fn has_token_in_cookie(&self, request: &Request<()>) -> bool {
        let start = self.cookie_start();
        let cookies = header_values(request, header::COOKIE).flat_map(|line| line.split(';'));
        cookies.filter_map(|cookie| cookie.trim().strip_prefix(&start)).any(|token| self.is_token(token))
    }

    /// The page navigates by itself, which takes the token out of the address bar. After a link on another site, a
    /// redirect would count as coming from that site, and the browser would withhold the cookie.
    fn move_token_to_cookie(&self, token: &str) -> Response {
        let cookie = format!("{}{token}; Path={}; HttpOnly; SameSite=Strict", self.cookie_start(), self.prefix);
        let mut response = typed("text/html", format!(include_str!("assets/entering.html"), prefix = self.prefix));
        response.headers_mut().extend(HeaderValue::try_from(cookie).ok().map(|cookie| (header::SET_COOKIE, cookie)));
        response
    }

    /// Browsers share cookies between ports, so the cookie's name includes our port.
    fn cookie_start(&self) -> String {
        format!("mcp-warden-{}=", self.port)
    }

    fn is_token(&self, text: &str) -> bool {
        hex::decode(text).is_ok_and(|tag| hmac::verify(&self.key, b"", &tag).is_ok())
    }
}

fn header_values(request: &Request<()>, name: HeaderName) -> impl Iterator<Item = &str> {
    request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}
