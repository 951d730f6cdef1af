//! Tables for the parts of the proxy that need no vault and no connection.

mod git_logins;
mod placeholders;
pub mod support;
