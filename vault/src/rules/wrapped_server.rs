//! A wrapped server together with the program that its command resolves to. A seal covers both.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use policy::{EntryId, Server};
use protocol::operation::{Confirmed, ServerStart};
use state::crypto;
use state::seals::Sealable;

use crate::rules::catalog::Catalog;
use crate::rules::loaded_preset::LoadedPreset;

pub struct WrappedServer<'a> {
    pub server: &'a Server,
    /// `None` for a remote server.
    pub program: Option<PathBuf>,
    /// Where the program's links lead.
    real_program: Option<PathBuf>,
    /// The server's rules, which have a seal of their own.
    pub guard: Arc<LoadedPreset>,
    digest: [u8; 32],
}

/// What the seal covers that 0.7.0 and 0.8.0 gave to a server with no `approval`. Such a server had no rules.
pub struct WithoutRules<'a> {
    name: &'a str,
    digest: [u8; 32],
}

impl<'a> WrappedServer<'a> {
    pub fn new(server: &'a Server, program: Option<PathBuf>, guard: Arc<LoadedPreset>) -> Result<Self> {
        let real_program = program.as_ref().map(|program| program.canonicalize()).transpose()?;
        let mut wrapped = Self { server, program, real_program, guard, digest: [0; 32] };
        // The extra word keeps this digest apart from that of `WithoutRules`, whose seal admits any rules unasked.
        wrapped.digest = crypto::digest(&[wrapped.sealed_parts(), vec![b"guarded"]].concat());
        Ok(wrapped)
    }

    /// The vault's own reading of the server that a supervisor is about to start.
    pub(crate) fn as_planned(catalog: &'a Catalog, start: &ServerStart) -> Result<Self> {
        let changed = || format!("server `{}` changed while it was being started. Start it again", start.name);
        let server = catalog.find_server(&start.name).ok().with_context(changed)?;
        let rules = catalog.rules_of(&EntryId::server(&start.name)).with_context(changed)?;
        let wrapped = Self::new(server, start.program.clone(), rules.clone())?;
        ensure!(wrapped.digest == start.digest, changed());
        Ok(wrapped)
    }

    /// The request from which [`Self::as_planned`] finds this server again in the vault.
    pub fn start(&self, confirmed: Confirmed) -> ServerStart {
        ServerStart { name: self.server.name.clone(), program: self.program.clone(), digest: self.digest, confirmed }
    }

    pub fn without_rules(&self) -> WithoutRules<'_> {
        WithoutRules { name: &self.server.name, digest: crypto::digest(&self.sealed_parts()) }
    }

    fn sealed_parts(&self) -> Vec<&[u8]> {
        let mut parts = vec![self.server.canonical.as_bytes()];
        parts.extend(self.program.iter().chain(&self.real_program).map(|path| path.as_os_str().as_encoded_bytes()));
        parts
    }

    /// The real program, or the URL.
    pub fn what_runs(&self) -> String {
        match &self.real_program {
            Some(program) => program.display().to_string(),
            None => self.server.shown_command_line(),
        }
    }

    pub fn unconfirmed_reason(&self) -> String {
        let entry = self.guard.id();
        format!("{} is new or changed, and gets no secret until `{}`", entry.in_words(), entry.confirm_command())
    }
}

impl Sealable for WithoutRules<'_> {
    fn seal_name(&self) -> String {
        EntryId::server(self.name).to_string()
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

impl Sealable for WrappedServer<'_> {
    fn seal_name(&self) -> String {
        EntryId::server(&self.server.name).to_string()
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}
