//! Whom an SSH or database preset logs in as, and where.

use crate::table::TableReader;

#[derive(Debug, Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub secret: String,
    /// The SSH preset to tunnel through.
    pub bastion: Option<String>,
}

/// How the protocols' logins differ.
pub(crate) struct LoginKeys {
    pub default_port: u16,
    pub secret_key: &'static str,
    /// The key that names a bastion.
    pub bastion_key: &'static str,
    pub takes_socket_directory: bool,
}

impl Login {
    pub(crate) fn read(table: &mut TableReader, keys: &LoginKeys) -> Result<Self, String> {
        let host = table.required::<String>("host")?.trim().trim_matches(['[', ']']).to_owned();
        let is_name =
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let is_socket_directory = host.starts_with('/') && keys.takes_socket_directory;
        if !is_name && !is_socket_directory && host.parse::<std::net::IpAddr>().is_err() {
            return Err(table.problem("host", "must be a host's name or address, with no user or port"));
        }
        Ok(Self {
            host,
            port: table.optional("port")?.unwrap_or(keys.default_port),
            user: table.required("user")?,
            secret: table.secret(keys.secret_key)?,
            bastion: table.optional(keys.bastion_key)?,
        })
    }

    pub fn address(&self) -> String {
        format!("{}@{}:{}", self.user, self.host, self.port)
    }

    pub fn socket_directory(&self) -> Option<&str> {
        self.host.starts_with('/').then_some(&self.host)
    }
}
