//! The parts of a call of `proxy_http` that no other request has.

mod headers;
mod kept;
pub(super) mod redirect;
pub(super) mod reply;
pub(super) mod save;
mod text;
pub(super) mod upload;
