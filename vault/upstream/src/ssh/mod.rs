//! SSH and SFTP.

mod algorithms;
pub mod connection;
pub mod exec;
pub mod host_keys;
mod private_key;
mod proofs;
pub mod sftp;
mod sftp_session;
