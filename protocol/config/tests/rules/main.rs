//! Tables of what a config allows, refuses and says. They need no process, server or privilege.
//!
//! Each subject has a module, and all of them are one program because linking is the slow step.

mod bodies;
mod config_errors;
mod databases;
mod entries;
mod files;
mod fixes;
mod git;
mod graphql;
mod headers;
mod http_guards;
mod limits;
mod narrowing;
mod paths;
mod prompts;
mod random_paths;
mod routes;
mod s3;
mod servers;
mod sftp;
mod ssh;
mod support;
mod widening;
