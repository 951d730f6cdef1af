//! What `run` needs before it starts a wrapped server: the owner's confirmation.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use protocol::operation::Confirmed;
use protocol::text::visible;
use state::scope::Scope;
use state::starts::{self, Start};
use vault::owner::Channel;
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
        is_for_a_listener: bool,
        paused_edits: Option<File>,
    ) -> Result<Confirmed> {
        // The vault refuses these starts whatever the owner would say, and puts the refusal on record.
        if self.lock_in_force()?.is_some() || !Scope::of_this_process(self.home())?.has(wrapped.guard.name()) {
            return Ok(Confirmed::No);
        }
        let is_sealed = self.seal_server_if_narrower(catalog, wrapped)?;
        drop(paused_edits);
        if is_sealed && self.is_start_confirmed(wrapped, start)? {
            return Ok(Confirmed::Earlier);
        }
        let earlier = self.confirmed_starts(wrapped)?.unwrap_or_else(|| vec![Start::default()]);
        let unconfirmed = || unconfirmed_start(wrapped, start, &earlier);
        let asked = self.ask_about_start(catalog, wrapped, start, is_for_a_listener);
        asked.with_context(|| if is_sealed { unconfirmed() } else { wrapped.unconfirmed_reason() })?;
        ensure!(self.is_start_confirmed(wrapped, start)?, unconfirmed());
        Ok(Confirmed::ForThisStart)
    }

    /// A start that is not approved stays on file, for `server confirm` to show.
    fn ask_about_start(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        start: &Start,
        is_for_a_listener: bool,
    ) -> Result<()> {
        let name = &wrapped.server.name;
        let pins = self.first_pins(wrapped)?;
        let starts = self.new_starts(wrapped, std::slice::from_ref(start))?;
        if !starts.is_empty() {
            starts::note_refused(self.home(), name, start)?;
        }
        let _only_prompt = self.admit_start_prompt(name, is_for_a_listener)?;
        self.ask_and_seal(&[&PendingServer { catalog, wrapped, pins, starts, presence: Presence::Required }])?;
        starts::forget_refused(self.home(), name);
        Ok(())
    }

    /// A flood of starts must not use up the prompts that all sessions share. A listener's callers get one prompt for
    /// each server between them, which counts as open until the returned lock is dropped.
    fn admit_start_prompt(&self, name: &str, is_for_a_listener: bool) -> Result<Option<File>> {
        // A question on this process's own terminal is none of the shared prompts.
        if !matches!(self.channel(), Channel::Desk(_)) {
            return Ok(None);
        }
        vault::check_room_for_a_prompt(self.home())?;
        if !is_for_a_listener {
            return Ok(None);
        }
        let lock = self.home().try_lock_start_prompt(name)?;
        ensure!(
            lock.is_some(),
            "a prompt about server `{name}` is already waiting for the user. Start it again once that is answered"
        );
        Ok(lock)
    }
}

/// `confirmed` are the starts that the server may have.
fn unconfirmed_start(wrapped: &WrappedServer<'_>, start: &Start, confirmed: &[Start]) -> String {
    let (name, inputs) = (&wrapped.server.name, visible(&server_starts::names_in(start)));
    let mut reason = format!(
        "server `{name}` was started with {inputs}, in a way that the user has not confirmed. \
         It gets no secret that way until `{}`",
        wrapped.guard.id().confirm_command()
    );
    // A PATH of the system's directories is no part of a start, so `inputs` may not name it.
    let has_same_path = |other: &Start| other.variables.get("PATH") == start.variables.get("PATH");
    if !confirmed.is_empty() && !confirmed.iter().any(has_same_path) {
        reason += ". Its PATH differs from the one that was confirmed. \
                   With `path` in its [[server]], it has the same PATH whoever starts it";
    }
    reason
}
