//! MCP clients: where each keeps its servers, and reading and editing those files.

pub mod command;
pub mod document;
mod dotenv;
pub mod edit;
pub mod known;
pub mod place;
pub mod profiles;
pub mod references;
pub mod remote;
mod syntax_error;
