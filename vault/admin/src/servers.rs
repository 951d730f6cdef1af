//! Wrapped servers: sealing each with the program that its command resolves to, and starting it with its secrets.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use policy::Server;
use policy::prompts::PARTLY_HIDDEN;
use protocol::prompt::Prompt;
use secrecy::ExposeSecret;
use state::audit::{Control, Record};
use state::seals::{Seals, server_seal_name};
use vault::{Catalog, Confirmed, WrappedServer, confirmed_secrets};

use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    pub fn is_server_sealed(&self, wrapped: &WrappedServer<'_>) -> Result<bool> {
        Ok(self.seals()?.holds(&self.keys, wrapped))
    }

    pub fn confirm_server(&self, wrapped: &WrappedServer<'_>) -> Result<()> {
        self.seal_server(wrapped, Presence::Optional)
    }

    fn seal_server(&self, wrapped: &WrappedServer<'_>, presence: Presence) -> Result<()> {
        let summary = format!("{} runs {}", wrapped.server.name, wrapped.real_program.display());
        let record = Record::control(Control::ConfirmServer, "mcp-warden", &summary);
        let record = self.consent(record, self.prompt_for_server(wrapped)?, presence)?;
        self.record(record.with_seal(&Seals::seal(self.home(), &self.keys, wrapped)?))
    }

    fn prompt_for_server(&self, wrapped: &WrappedServer<'_>) -> Result<Prompt> {
        let mut hidden = confirmed_secrets(&Catalog::read(self.home())?, &self.seals()?, &self.keys);
        hidden.extend(wrapped.server.secrets());
        let title = format!("mcp-warden: give secrets to the new or changed server {}?", wrapped.server.name);
        let mut prompt = Prompt::new(&title).field("Program", &wrapped.real_program.to_string_lossy());
        for field in wrapped.server.describe() {
            let shown = self.keys.scrub_for_owner(&field.value, |name| hidden.contains(name));
            if shown != field.value {
                prompt = prompt.field("Warning", PARTLY_HIDDEN);
            }
            prompt = prompt.field(field.label, &shown);
        }
        Ok(prompt)
    }

    /// Deletes the server's secrets, and destroys its seal.
    pub fn forget_server(&self, name: &str) -> Result<()> {
        for secret in self.secret_names()? {
            if secret.starts_with(&Server::secret_name(name, "")) {
                self.remove_secret(&secret)?;
            }
        }
        let seal = Seals::destroy(self.home(), &server_seal_name(name));
        self.record(Record::control(Control::RemoveServer, "mcp-warden", name).with_seal(&seal))
    }

    /// Becomes the server, with `inherited` and its own secrets as its environment. Returns only on failure.
    pub fn run_server(&self, wrapped: &WrappedServer<'_>, inherited: Vec<(OsString, OsString)>) -> Result<Infallible> {
        let mut confirmed = Confirmed::Earlier;
        // Under a lock the owner is not asked, and the gate refuses.
        if self.lock_in_force()?.is_none() && !self.is_server_sealed(wrapped)? {
            self.seal_server(wrapped, Presence::Required).with_context(|| wrapped.unconfirmed_reason())?;
            confirmed = Confirmed::ForThisStart;
        }
        let mut command = Command::new(&wrapped.program);
        command.args(&wrapped.server.args).env_clear().envs(inherited);
        for (variable, value) in vault::secrets_for_server(self.home(), wrapped, confirmed)? {
            command.env(variable, value.expose_secret());
        }
        Err(command.exec()).with_context(|| format!("cannot start {}", wrapped.program.display()))
    }
}
