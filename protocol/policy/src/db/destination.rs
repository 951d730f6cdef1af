//! The database that a preset connects to.

use super::engine::Engine;
use crate::login::Login;

#[derive(Debug, Clone)]
pub struct DbDestination {
    pub engine: Engine,
    pub login: Login,
    pub password_secret: String,
    pub database: String,
    /// TLS always verifies the server's certificate.
    pub tls: bool,
}
