//! A wrapped server together with the program that its command resolves to. A seal covers both.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use policy::Server;
use state::crypto;
use state::seals::{Sealable, server_seal_name};

use crate::loaded_preset::LoadedPreset;

pub struct WrappedServer<'a> {
    pub server: &'a Server,
    /// `None` for a remote server.
    pub program: Option<PathBuf>,
    /// Where the program's links lead.
    real_program: Option<PathBuf>,
    /// Its rules, which have a seal of their own.
    pub guard: Option<Arc<LoadedPreset>>,
    digest: [u8; 32],
}

impl<'a> WrappedServer<'a> {
    pub fn new(server: &'a Server, program: Option<PathBuf>, guard: Option<Arc<LoadedPreset>>) -> Result<Self> {
        let real_program = program.as_ref().map(|program| program.canonicalize()).transpose()?;
        let mut parts = vec![server.canonical.as_bytes()];
        parts.extend(program.iter().chain(&real_program).map(|path| path.as_os_str().as_encoded_bytes()));
        // Or else taking `approval` out would need no owner.
        parts.extend(guard.as_ref().map(|_| &b"guarded"[..]));
        let digest = crypto::digest(&parts);
        Ok(Self { server, program, real_program, guard, digest })
    }

    /// The same server, as it would be without its rules.
    pub fn unguarded(&self) -> Result<Self> {
        Self::new(self.server, self.program.clone(), None)
    }

    /// The real program, or the URL.
    pub fn what_runs(&self) -> String {
        match &self.real_program {
            Some(program) => program.display().to_string(),
            None => protocol::text::without_queries(&self.server.command_line()),
        }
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
