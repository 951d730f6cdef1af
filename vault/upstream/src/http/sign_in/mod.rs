//! The ways to get a secret into a request. `schemes.rs` is the table of them.

pub mod aws;
mod github_app;
mod issuer_reply;
pub mod login;
mod oauth;
pub mod schemes;
mod token;
mod token_request;
