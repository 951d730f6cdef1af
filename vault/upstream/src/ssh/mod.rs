//! SSH and SFTP.

mod algorithms;
pub mod connection;
pub mod exec;
pub mod host_keys;
mod login;
mod private_key;
pub mod sftp;
mod sftp_session;
