//! HTTP presets.

pub mod auth;
mod body;
pub mod config;
mod graphql;
mod headers;
mod path;
pub mod request;
pub mod rule;
pub mod rules;
