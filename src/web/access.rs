//! Who may see the pages: whoever has the token that `web` printed.

use anyhow::{Context, Result};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use ring::hmac;
use ring::rand::SystemRandom;

use super::response::{Response, asset, plain, typed, with_status};

pub struct Access {
    port: u16,
    /// The token is this key's tag, so that comparing it takes constant time.
    key: hmac::Key,
}

pub enum Admission {
    Granted,
    /// The request may not see a page, has just brought the token, or needs none. This is its answer.
    Answered(Response),
}

impl Access {
    pub fn new(port: u16) -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).ok().context("no random bytes")?;
        Ok(Self { port, key })
    }

    pub fn url_with_token(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, hex::encode(hmac::sign(&self.key, b"")))
    }

    pub fn admit(&self, request: &Request<()>) -> Admission {
        let answer = if !self.is_addressed_to_us(request) {
            plain(StatusCode::MISDIRECTED_REQUEST, "This page is only served as 127.0.0.1 or localhost.")
        } else if ![Method::GET, Method::HEAD].contains(request.method()) {
            plain(StatusCode::METHOD_NOT_ALLOWED, "This page is read-only.")
        } else if let Some(asset) = asset(request.uri().path()) {
            asset
        } else if let Some(token) = self.token_in_query(request) {
            self.move_token_to_cookie(token)
        } else if !self.has_token_in_cookie(request) {
            with_status(StatusCode::UNAUTHORIZED, typed("text/html", include_str!("assets/outside.html")))
        } else {
            return Admission::Granted;
        };
        Admission::Answered(answer)
    }

    /// Another name that resolves to us is how a web page would get in.
    fn is_addressed_to_us(&self, request: &Request<()>) -> bool {
        let hosts: Vec<&str> = header_values(request, header::HOST).collect();
        ["127.0.0.1", "localhost"].iter().any(|name| hosts == [format!("{name}:{}", self.port)])
    }

    fn token_in_query<'a>(&self, request: &'a Request<()>) -> Option<&'a str> {
        let pairs = request.uri().query()?.split('&');
        pairs.filter_map(|pair| pair.strip_prefix("token=")).find(|token| self.is_token(token))
    }

    fn has_token_in_cookie(&self, request: &Request<()>) -> bool {
        let start = self.cookie_start();
        let cookies = header_values(request, header::COOKIE).flat_map(|line| line.split(';'));
        cookies.filter_map(|cookie| cookie.trim().strip_prefix(&start)).any(|token| self.is_token(token))
    }

    /// The page moves on, which takes the token out of the address bar. A redirect would not do: after a link on
    /// another site it counts as coming from there, and the browser would keep the cookie back.
    fn move_token_to_cookie(&self, token: &str) -> Response {
        let cookie = format!("{}{token}; Path=/; HttpOnly; SameSite=Strict", self.cookie_start());
        let mut response = typed("text/html", include_str!("assets/entering.html"));
        response.headers_mut().extend(HeaderValue::try_from(cookie).ok().map(|cookie| (header::SET_COOKIE, cookie)));
        response
    }

    /// Browsers share cookies between ports, so the name has ours in it.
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
