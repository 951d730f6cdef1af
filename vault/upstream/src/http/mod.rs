//! HTTP.

mod body;
mod client;
mod credential;
pub mod exchange;
mod reply;
mod sign_in;
