//! What `run` needs before it starts a wrapped server: the owner's confirmation, and then the server's secrets.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use protocol::text::visible;
use secrecy::SecretString;
use state::starts::{self, Start};
use vault::{Catalog, Confirmed, WrappedServer};

use super::server::PendingServer;
use super::server_starts;
use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    /// Returns the server's secret variables. The owner is asked first if the server or this start is new or changed.
    ///
    /// `paused_edits` has been held since `catalog` was read. It is released before any wait.
    pub fn start_server(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        start: &Start,
        paused_edits: Option<File>,
    ) -> Result<Vec<(String, SecretString)>> {
        let mut confirmed = Confirmed::Earlier;
        // Under a lock the owner is not asked, and the gate refuses.
        if self.lock_in_force()?.is_none() {
            let is_sealed = self.seal_server_if_narrower(catalog, wrapped)?;
            drop(paused_edits);
            if !is_sealed || !self.is_start_confirmed(wrapped, start)? {
                self.confirm_start(catalog, wrapped, start).with_context(|| {
                    if is_sealed { unconfirmed_start(wrapped, start) } else { wrapped.unconfirmed_reason() }
                })?;
                confirmed = Confirmed::ForThisStart;
            }
        }
        let secrets = vault::secrets_for_server(self.home(), wrapped, confirmed)?;
        // The lock may have been lifted between the check above and the gate's check.
        ensure!(self.is_start_confirmed(wrapped, start)?, unconfirmed_start(wrapped, start));
        Ok(secrets)
    }

    /// A start that is not approved stays on file, for `server confirm` to show.
    fn confirm_start(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, start: &Start) -> Result<()> {
        let name = &wrapped.server.name;
        let pins = self.first_pins(wrapped)?;
        let starts = self.new_starts(wrapped, std::slice::from_ref(start))?;
        if !starts.is_empty() {
            starts::note_refused(self.home(), name, start)?;
        }
        self.ask_and_seal(&[&PendingServer { catalog, wrapped, pins, starts, presence: Presence::Required }])?;
        starts::forget_refused(self.home(), name);
        Ok(())
    }
}

fn unconfirmed_start(wrapped: &WrappedServer<'_>, start: &Start) -> String {
    let (name, inputs) = (&wrapped.server.name, visible(&server_starts::names_in(start)));
    format!(
        "server `{name}` was started with {inputs}, in a way that the user has not confirmed. \
         It gets no secret that way until `{}`",
        wrapped.guard.id().confirm_command()
    )
}
