//! Requests from programs under `exec`. They pass the rules that `proxy_http` does, and bring their own headers and bodies.

pub mod check;
pub mod headers;
pub mod request;
