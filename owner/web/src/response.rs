//! Making HTTP responses.

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{StatusCode, header};

pub type Response = hyper::Response<Full<Bytes>>;

pub fn typed(media_type: &str, body: impl Into<Bytes>) -> Response {
    hyper::Response::builder()
        .header(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))
        .body(Full::new(body.into()))
        .unwrap_or_default()
}

pub fn with_status(status: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = status;
    response
}

pub fn plain(status: StatusCode, text: &'static str) -> Response {
    with_status(status, typed("text/plain", text))
}

/// The assets need no token: they are the same for everyone, and the page that asks for a token uses them.
pub fn asset(path: &str) -> Option<Response> {
    Some(match path {
        "/style.css" => typed("text/css", include_str!("assets/style.css")),
        "/live.js" => typed("text/javascript", include_str!("assets/live.js")),
        "/patch.js" => typed("text/javascript", include_str!("assets/patch.js")),
        "/copy.js" => typed("text/javascript", include_str!("assets/copy.js")),
        "/favicon.ico" => plain(StatusCode::NO_CONTENT, ""),
        _ => return None,
    })
}
