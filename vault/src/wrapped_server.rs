//! A wrapped server together with the program that its command resolves to. A seal covers both.

use std::path::PathBuf;

use anyhow::Result;
use policy::Server;
use state::crypto;
use state::seals::{Sealable, server_seal_name};

pub struct WrappedServer<'a> {
    pub server: &'a Server,
    pub program: PathBuf,
    /// Where the program's links lead.
    pub real_program: PathBuf,
    digest: [u8; 32],
}

impl<'a> WrappedServer<'a> {
    pub fn new(server: &'a Server, program: PathBuf) -> Result<Self> {
        let real_program = program.canonicalize()?;
        let digest = crypto::digest(&[
            server.canonical.as_bytes(),
            program.as_os_str().as_encoded_bytes(),
            real_program.as_os_str().as_encoded_bytes(),
        ]);
        Ok(Self { server, program, real_program, digest })
    }

    pub fn unconfirmed_reason(&self) -> String {
        let name = &self.server.name;
        format!("server `{name}` is new or changed, and gets no secret until `mcp-warden server confirm {name}`")
    }
}

impl Sealable for WrappedServer<'_> {
    fn seal_name(&self) -> String {
        server_seal_name(&self.server.name)
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}
