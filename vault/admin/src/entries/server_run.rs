//! What `run` needs before it starts a wrapped server: the owner's confirmation.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use protocol::operation::Confirmed;
use protocol::text::visible;
use state::starts::{self, Start};
use vault::{Catalog, WrappedServer};

use super::server::PendingServer;
use super::server_starts;
use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    /// Asks the owner if the server or this start is new or changed.
    ///
    /// `paused_edits` has been held since `catalog` was read. It is released before any wait.
    pub fn confirm_start(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        start: &Start,
        paused_edits: Option<File>,
    ) -> Result<Confirmed> {
        if self.lock_in_force()?.is_some() {
            return Ok(Confirmed::No);
        }
        let is_sealed = self.seal_server_if_narrower(catalog, wrapped)?;
        drop(paused_edits);
        if is_sealed && self.is_start_confirmed(wrapped, start)? {
            return Ok(Confirmed::Earlier);
        }
        let asked = self.ask_about_start(catalog, wrapped, start);
        asked.with_context(
            || if is_sealed { unconfirmed_start(wrapped, start) } else { wrapped.unconfirmed_reason() },
        )?;
        ensure!(self.is_start_confirmed(wrapped, start)?, unconfirmed_start(wrapped, start));
        Ok(Confirmed::ForThisStart)
    }

    /// A start that is not approved stays on file, for `server confirm` to show.
    fn ask_about_start(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, start: &Start) -> Result<()> {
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
