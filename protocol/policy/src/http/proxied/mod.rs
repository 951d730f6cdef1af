//! Requests that programs send through `exec`'s proxy. They pass the same rules as a call of `proxy_http`, and bring
//! their own headers and bodies.

pub mod check;
pub mod headers;
pub mod request;
