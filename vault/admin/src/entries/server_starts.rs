//! The directories and variables that a local server may be started with.

use std::ffi::OsStr;

use anyhow::Result;
use protocol::prompt::Field;
use protocol::text::all_of;
use state::audit::{Control, Decision, Record};
use state::starts::{self, Start, Variable};
use vault::WrappedServer;

use crate::admin::Admin;

/// Beyond this number the oldest starts are dropped, and the owner is asked about them again.
const MOST_STARTS: usize = 200;

/// Works out how clients are expected to start a server, so that the owner can confirm those starts ahead of time.
pub type ExpectedStarts<'a> = &'a dyn Fn(&Admin<'_>, &WrappedServer<'_>) -> Result<Vec<Start>>;

impl Admin<'_> {
    /// `shown` is `value` without whatever looks like a key. Stored secrets are taken out here.
    pub fn variable_to_seal(&self, value: &OsStr, shown: &str) -> Variable {
        let tag = self.keys.tag("variable", &[value.as_encoded_bytes()]);
        Variable { shown: self.keys.scrub_for_owner(shown, |_| true), tag }
    }

    /// A wildcard for a variable whose value is an id that changes at every start.
    pub fn any_id_to_seal(&self) -> Variable {
        let shown = "(any id or number, since it changes from start to start)".to_owned();
        Variable { shown, tag: self.keys.tag("any id", &[]) }
    }

    /// The server's own seal covers a start that takes nothing from its client, until another start is confirmed.
    /// From then on such a start would be a way to leave out a variable that the server depends on, such as its address.
    pub fn is_start_confirmed(&self, wrapped: &WrappedServer<'_>, start: &Start) -> Result<bool> {
        let is_covered_by_the_entry = || *start == Start::default();
        Ok(self.confirmed_starts(wrapped)?.map_or_else(is_covered_by_the_entry, |starts| starts.contains(start)))
    }

    pub fn has_refused_start(&self, server: &str) -> bool {
        starts::last_refused(self.home(), server).is_some()
    }

    pub fn has_confirmed_starts(&self, wrapped: &WrappedServer<'_>) -> Result<bool> {
        Ok(self.confirmed_starts(wrapped)?.is_some_and(|starts| !starts.is_empty()))
    }

    /// The starts among `starts` that are not confirmed yet, without repetitions.
    pub(super) fn new_starts(&self, wrapped: &WrappedServer<'_>, starts: &[Start]) -> Result<Vec<Start>> {
        let confirmed = self.confirmed_starts(wrapped)?;
        if confirmed.is_none() && starts.iter().all(|start| *start == Start::default()) {
            return Ok(Vec::new());
        }
        let (confirmed, mut new) = (confirmed.unwrap_or_default(), Vec::new());
        for start in starts {
            if !confirmed.contains(start) && !new.contains(start) {
                new.push(start.clone());
            }
        }
        Ok(new)
    }

    pub(super) fn seal_starts(&self, wrapped: &WrappedServer<'_>, new: &[Start], decision: Decision) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let name = &wrapped.server.name;
        let _lock = self.home().lock("starts")?;
        let mut all = [self.confirmed_starts(wrapped)?.unwrap_or_default(), new.to_vec()].concat();
        all.drain(..all.len().saturating_sub(MOST_STARTS));
        let summary = format!("{name} may start with {}", all_of(new.iter().map(names_in)));
        let record = Record::control(Control::ConfirmServer, "mcp-warden", &summary).decided(decision);
        self.record(record.with_seal(&starts::seal(self.home(), name, wrapped, all, &self.keys)?))
    }

    /// `None` if no start of the server was ever confirmed.
    pub fn confirmed_starts(&self, wrapped: &WrappedServer<'_>) -> Result<Option<Vec<Start>>> {
        starts::confirmed(self.home(), &wrapped.server.name, wrapped, &self.seals()?, &self.keys)
    }
}

/// The names of what a start takes from its client, without their values.
pub(super) fn names_in(start: &Start) -> String {
    let directory = start.directory.iter().map(|_| "its client's directory");
    let names: Vec<&str> = directory.chain(start.variables.keys().map(String::as_str)).collect();
    if names.is_empty() { "none of its client's variables".to_owned() } else { names.join(", ") }
}

pub(super) fn describe(starts: &[Start]) -> Vec<Field> {
    let mut fields = Vec::new();
    for start in starts {
        fields.push(Field::new("Starts with", names_in(start)));
        if let Some(directory) = &start.directory {
            fields.push(Field::new("Directory", directory));
            fields.push(Field::new("Warning", "whoever can write there may have their code run with its keys"));
        }
        for (name, variable) in &start.variables {
            fields.push(Field::new("Variable", format!("{name}={}", variable.shown)));
        }
    }
    fields
}
