//! `status`.

use std::path::PathBuf;

use admin::status::lock_line;
use anyhow::Result;
use doctor::status::{LocalStatus, Unconfirmed, counted, counted_if_known};
use protocol::operation::Operation;
use protocol::text::visible;
use serde_json::json;
use supervisor::connect::Listener;
use supervisor::sandbox_status::SandboxStatus;

use super::values::Format;
use crate::context::Context;
use crate::output::warn_of_each;

const OF_COVERED_FILES: &str = "These cannot be renamed, removed or replaced, nor can their directories. Ask the user to run a \
    `git pull` or `git checkout` that would change one.";
const TO_GET_MORE: &str = "Nothing inside can widen the sandbox. For more, ask the user to start `mcp-warden exec` \
    again with --allow-host HOST[:PORT], --allow-read PATH or --allow-write PATH.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden status")]
pub struct Status {
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Ask the service on this socket instead
    #[arg(long, value_name = "PATH")]
    connect: Option<PathBuf>,
}

impl Status {
    pub fn run(self, door: Option<Listener>, context: impl FnOnce() -> Result<Context>) -> Result<()> {
        match Listener::choose(self.connect.clone(), door) {
            Some(listener) => self.show_remote(listener.ask(Operation::Status, None)?, listener.sandbox_status()?),
            None => self.show_local(&context()?),
        }
    }

    /// Shows the reply of a vault whose files this user cannot read.
    fn show_remote(&self, mut status: serde_json::Value, sandbox: Option<SandboxStatus>) -> Result<()> {
        status["locked"] = (!status["lock"].is_null()).into();
        status["confined"] = sandbox.is_some().into();
        if let Some(sandbox) = &sandbox {
            status["sandbox"] = json!(sandbox);
            status["sandbox"]["to_get_more"] = TO_GET_MORE.into();
        }
        match self.format {
            Format::Json => println!("{status:#}"),
            Format::Text => {
                let lock = lock_line(serde_json::from_value(status["lock"].clone()).map_err(Into::into));
                println!("Lock: {lock}\nSessions: {}\nWaiting calls: {}", status["sessions"], status["waiting_calls"]);
                sandbox.iter().for_each(show_sandbox);
            }
        }
        Ok(())
    }

    fn show_local(&self, context: &Context) -> Result<()> {
        let status = LocalStatus::read(&context.home, &context.terminal);
        warn_of_each(&status.warnings);
        if self.format == Format::Json {
            let json = json!({
                "locked": status.is_locked(), "lock": status.lock.ok().flatten(), "store": status.store,
                "store_open": status.is_store_open, "channel": status.channel, "servers": status.servers.ok(),
                "waiting_calls": status.waiting_calls.ok(), "unconfirmed_presets": status.unconfirmed.presets,
                "unconfirmed_servers": status.unconfirmed.servers, "unconfirmed_profiles": status.unconfirmed.profiles,
                "unconfirmed_settings": status.unconfirmed.settings,
            });
            println!("{json:#}");
            return Ok(());
        }
        println!("Lock: {}", lock_line(status.lock));
        println!("Store: {}", status.store);
        println!("Approvals: {}", status.channel.as_deref().unwrap_or("unknown until the store is open"));
        println!("Running servers: {}", counted_if_known(&status.servers));
        println!("Waiting calls: {}", counted_if_known(&status.waiting_calls));
        show_unconfirmed(&status.unconfirmed);
        Ok(())
    }
}

fn show_sandbox(sandbox: &SandboxStatus) {
    println!("Confined: yes, by `mcp-warden exec --confine={}`\nCan write:", sandbox.isolation);
    for path in &sandbox.writable {
        println!("  {}", visible(path));
    }
    if !sandbox.private.is_empty() {
        println!("Has its own, apart from the user's: {}", sandbox.private.join(", "));
    }
    if !sandbox.covered.is_empty() {
        println!("Copies without their keys, whose changes stay private:");
        for path in &sandbox.covered {
            println!("  {}", visible(path));
        }
        if sandbox.covered_count > sandbox.covered.len() {
            println!("  and {} more", sandbox.covered_count - sandbox.covered.len());
        }
        println!("{OF_COVERED_FILES}");
    }
    println!("Network: {}", sandbox.network);
    println!("Refused connections:{}", if sandbox.refused.is_empty() { " none" } else { "" });
    for refused in &sandbox.refused {
        let fix = refused.flag.as_ref().map(|flag| format!(". It needs {flag}")).unwrap_or_default();
        println!("  {}: {}{fix}", refused.host, refused.reason);
    }
    println!("{TO_GET_MORE}");
}

/// The presets always have a line. Another kind of entry has one only if it waits.
fn show_unconfirmed(unconfirmed: &Unconfirmed) {
    println!("Unconfirmed presets: {}", unconfirmed.presets.as_deref().map_or("unknown".to_owned(), counted));
    for (kind, names) in [("servers", &unconfirmed.servers), ("profiles", &unconfirmed.profiles)] {
        if let Some(names) = names.as_deref().filter(|names| !names.is_empty()) {
            println!("Unconfirmed {kind}: {}", counted(names));
        }
    }
    if unconfirmed.settings == Some(true) {
        println!("Unconfirmed settings: [approval] or [network] has changed");
    }
    if unconfirmed.has_any() {
        println!("To review and confirm what waits, run `mcp-warden confirm`.");
    }
}
