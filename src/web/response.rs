//! Making HTTP responses.

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{StatusCode, header};

pub type Response = hyper::Response<Full<Bytes>>;

pub fn typed(media_type: &str, body: String) -> Response {
    hyper::Response::builder()
        .header(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))
        .body(body.into())
        .unwrap_or_default()
}

pub fn plain(status: StatusCode, text: &str) -> Response {
    let mut response = typed("text/plain", text.to_owned());
    *response.status_mut() = status;
    response
}
