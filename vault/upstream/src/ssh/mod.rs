//! SSH and SFTP.

pub mod connection;
pub mod exec;
pub mod host_keys;
pub mod sftp;
mod sftp_session;
