//! HTTP presets.

pub mod aliases;
mod allow_list;
pub mod auth;
mod body;
pub mod destination;
pub mod fields;
pub mod files;
pub mod forge;
pub mod git;
mod github_search;
mod graphql;
mod graphql_opening;
mod graphql_syntax;
pub mod headers;
pub(crate) mod narrowing;
mod other_addresses;
mod path;
pub mod proxied;
pub mod redirects;
pub mod request;
pub mod rule;
pub mod rules;
mod s3;
