//! HTTP presets.

mod aliases;
pub mod auth;
mod body;
pub mod config;
pub mod fields;
pub mod files;
pub(crate) mod forge;
pub mod git;
mod github_search;
mod graphql;
mod graphql_opening;
mod graphql_syntax;
pub(crate) mod headers;
mod listing;
mod other_addresses;
mod path;
pub mod program;
mod redirects;
pub mod request;
pub mod rule;
pub mod rules;
mod s3;
