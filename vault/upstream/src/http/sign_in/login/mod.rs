//! MCP's OAuth: from a server's URL to its first tokens, their refresh, and their revocation.

mod authorization;
mod discovery;
pub(super) mod refresh;
mod registration;
mod requests;
mod revocation;
mod tokens;

pub use self::authorization::Authorization;
pub use self::requests::LoginCall;
pub use self::revocation::revoke;
