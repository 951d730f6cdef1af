//! git's files: its config, and the repository that a directory is in. No code here runs git, which a confined command
//! could have replaced or configured.

mod config;
pub(crate) mod repository;
pub(crate) mod sources;

pub use config::{Item, Setting, Statement, SyntaxError, parse_config};
pub use sources::{UrlRewrite, url_rewrites};
