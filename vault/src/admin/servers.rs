//! Wrapped servers: sealing each with the program that its command resolves to, and starting it with its secrets.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use protocol::config::Server;
use protocol::prompt::{PARTLY_HIDDEN, Prompt};
use secrecy::ExposeSecret;

use super::{Admin, Presence};
use crate::audit::{Decision, Record};
use crate::catalog::Catalog;
use crate::seal::{Sealable, Seals};
use crate::standing::confirmed_secrets;

pub struct Wrapped<'a> {
    server: &'a Server,
    program: PathBuf,
    /// Where the program's links lead.
    real_program: PathBuf,
    digest: [u8; 32],
}

impl<'a> Wrapped<'a> {
    pub fn new(server: &'a Server, program: PathBuf) -> Result<Self> {
        let real_program = program.canonicalize()?;
        let paths = [&program, &real_program].map(|path| path.as_os_str().as_encoded_bytes());
        Ok(Self {
            digest: crate::digest(&[server.canonical.as_bytes(), paths[0], paths[1]]),
            server,
            program,
            real_program,
        })
    }
}

impl Sealable for Wrapped<'_> {
    fn seal_name(&self) -> String {
        format!("server/{}", self.server.name)
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

impl Admin<'_> {
    pub fn is_server_sealed(&self, wrapped: &Wrapped<'_>) -> Result<bool> {
        Ok(self.seals()?.holds(&self.keys, wrapped))
    }

    pub fn confirm_server(&self, wrapped: &Wrapped<'_>) -> Result<()> {
        self.seal_server(wrapped, Presence::Optional)
    }

    fn seal_server(&self, wrapped: &Wrapped<'_>, presence: Presence) -> Result<()> {
        let (name, program) = (&wrapped.server.name, wrapped.real_program.to_string_lossy());
        let prompt = Prompt::new(&format!("mcp-warden: give secrets to the new or changed server {name}?"))
            .field("Program", &program);
        let mut secrets = confirmed_secrets(&Catalog::read(self.home())?, &self.seals()?, &self.keys);
        secrets.extend(wrapped.server.secrets());
        let mut prompt = prompt;
        for (label, value) in wrapped.server.describe() {
            let shown = crate::redact::scrub_for_owner(&self.keys, &|name| secrets.contains(name), &value);
            if shown != value {
                prompt = prompt.field("Warning", PARTLY_HIDDEN);
            }
            prompt = prompt.field(label, &shown);
        }
        let record = self.consent(
            Record::control("confirm_server", "mcp-warden", &format!("{name} runs {program}")),
            prompt,
            presence,
        )?;
        self.record(Record { detail: Some(Seals::seal(self.home(), &self.keys, wrapped)?), ..record })
    }

    /// Deletes the server's secrets, and destroys its seal.
    pub fn forget_server(&self, name: &str) -> Result<()> {
        for secret in self.secret_names()?.iter().filter(|secret| secret.starts_with(&Server::secret_name(name, ""))) {
            self.remove_secret(secret)?;
        }
        let detail = Some(Seals::remove(self.home(), &format!("server/{name}")));
        self.record(Record { detail, ..Record::control("remove_server", "mcp-warden", name) })
    }

    /// Becomes the server, with `inherited` and its own secrets as its environment. Returns only on failure.
    pub fn run_server(&self, wrapped: &Wrapped<'_>, inherited: Vec<(OsString, OsString)>) -> Result<Infallible> {
        let server = wrapped.server;
        let record = Record::call("run", &server.name, &format!("run {}", wrapped.real_program.display()));
        let unlocked = || {
            let Some(lock) = self.lock_in_force()? else { return Ok(()) };
            self.record(record.clone().decided(Decision::Refused).ended(Err("locked".to_owned())))?;
            anyhow::bail!("mcp-warden is locked: {}. Run `mcp-warden unlock`", protocol::text::visible(&lock.reason))
        };
        unlocked()?;
        let is_sealed = self.is_server_sealed(wrapped)?;
        if !is_sealed {
            let cure = || {
                format!(
                    "server `{0}` is new or changed, and gets no secret until `mcp-warden server confirm {0}`",
                    server.name
                )
            };
            self.seal_server(wrapped, Presence::Required).with_context(cure)?;
            unlocked()?;
        }
        self.record(
            record.clone().decided(if is_sealed { Decision::Auto } else { Decision::Approved }).ended(Ok(200)),
        )?;
        let mut command = Command::new(&wrapped.program);
        command.args(&server.args).env_clear().envs(inherited);
        for (variable, name) in server.env.iter().zip(server.secrets()) {
            let value = self
                .keys
                .commands
                .get(&name)
                .map_or_else(|| self.store.secret(&name), |source| self.fetch(&name, source))?;
            command.env(variable, value.expose_secret());
        }
        // A secret's command may have taken a while.
        unlocked()?;
        Err(command.exec()).with_context(|| format!("cannot start {}", wrapped.program.display()))
    }
}
