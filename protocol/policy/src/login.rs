//! Whom an SSH or database preset logs in as, and where.

use crate::origin::is_loopback;

#[derive(Debug, Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// The SSH preset to tunnel through.
    pub bastion: Option<String>,
}

impl Login {
    pub fn address(&self) -> String {
        format!("{}@{}:{}", self.user, self.host, self.port)
    }

    /// Whether a connection to the host stays on this machine.
    pub fn is_local(&self) -> bool {
        is_loopback(&self.host) || self.socket_directory().is_some()
    }

    pub fn socket_directory(&self) -> Option<&str> {
        self.host.starts_with('/').then_some(&self.host)
    }
}
