//! `status`.

use std::path::PathBuf;

use admin::status::lock_line;
use anyhow::Result;
use doctor::status::{counted, counted_if_known, servers, waiting_calls};
use protocol::operation::Operation;
use serde_json::json;
use setup::first_run::describe_store;
use vault::Catalog;

use super::values::Format;
use crate::context::Context;
use crate::door::Door;
use crate::output::{warn, warn_of_each};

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
    pub fn run(self, door: Option<Door>, context: impl FnOnce() -> Result<Context>) -> Result<()> {
        match (&self.connect, door) {
            (Some(service), _) => self.show_answer(crate::pair::remote::ask(service, Operation::Status)?),
            (None, Some(door)) => self.show_answer(door.ask(Operation::Status)?),
            (None, None) => self.show_local(&context()?),
        }
    }

    /// Of a vault whose files we cannot read.
    fn show_answer(&self, mut status: serde_json::Value) -> Result<()> {
        status["locked"] = (!status["lock"].is_null()).into();
        match self.format {
            Format::Json => println!("{status:#}"),
            Format::Text => {
                let lock = lock_line(serde_json::from_value(status["lock"].clone()).map_err(Into::into));
                println!("Lock: {lock}\nSessions: {}\nWaiting calls: {}", status["sessions"], status["waiting_calls"]);
            }
        }
        Ok(())
    }

    fn show_local(&self, context: &Context) -> Result<()> {
        let home = &context.home;
        let admin = context.admin();
        let lock = match &admin {
            Ok(admin) => admin.lock_in_force(),
            Err(_) => admin::lock_on_record(home),
        };
        let store = match (&admin, state::store::store_kind(home)) {
            (Err(error), _) => format!("{error:#}"),
            (Ok(_), Ok(Some(kind))) => format!("open: {}", describe_store(&kind)),
            (Ok(_), _) => String::new(),
        };
        let channel = admin.as_ref().ok().map(|admin| admin.channel().to_string());
        let unconfirmed = match (&admin, Catalog::read(home)) {
            (Ok(admin), Ok(catalog)) => {
                warn_of_each(admin.warnings(&catalog));
                admin.unconfirmed_presets(&catalog).ok()
            }
            (_, Err(error)) => {
                warn(format!("{error:#}"));
                None
            }
            (Err(_), Ok(_)) => None,
        };
        let servers = servers(home);
        let waiting = waiting_calls(home);

        if self.format == Format::Json {
            // A lock that cannot be read counts as one.
            let locked = !matches!(lock, Ok(None));
            let lock = lock.ok().flatten();
            let status = json!({
                "locked": locked, "lock": lock, "store": store, "store_open": admin.is_ok(), "channel": channel,
                "servers": servers.ok(), "waiting_calls": waiting.ok(), "unconfirmed_presets": unconfirmed,
            });
            println!("{status:#}");
            return Ok(());
        }
        println!("Lock: {}", lock_line(lock));
        println!("Store: {store}");
        println!("Approvals: {}", channel.as_deref().unwrap_or("unknown until the store is open"));
        println!("Running servers: {}", counted_if_known(&servers));
        println!("Waiting calls: {}", counted_if_known(&waiting));
        println!("Unconfirmed presets: {}", unconfirmed.as_deref().map_or("unknown".to_owned(), counted));
        Ok(())
    }
}
