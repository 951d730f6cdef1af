//! HTTP presets.

pub mod auth;
mod body;
pub mod config;
pub mod fields;
pub mod git;
mod graphql;
mod headers;
mod path;
pub mod program;
pub mod request;
pub mod rule;
pub mod rules;
mod s3;
