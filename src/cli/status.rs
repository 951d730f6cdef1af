//! `status`.

use anyhow::Result;
use protocol::config::Approval;
use serde_json::json;
use vault::admin::{self, Admin};
use vault::catalog::Catalog;

use super::init::describe_store;
use super::values::Format;
use super::{Context, warn};
use crate::status::{counted, lock_line, servers, waiting_calls};

/// Show the lock, the store, the approval channel, running servers, waiting calls and unconfirmed presets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden status")]
pub struct Status {
    /// The output's form
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Ask the service on this socket instead
    #[arg(long, value_name = "PATH")]
    connect: Option<std::path::PathBuf>,
}

impl Status {
    pub fn run(self, context: impl FnOnce() -> Result<Context>) -> Result<()> {
        let Some(service) = &self.connect else { return self.show(&context()?) };
        let mut status = crate::pair::remote::ask(service, protocol::operation::Operation::Status)?;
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

    fn show(self, context: &Context) -> Result<()> {
        let (home, admin) = (&context.home, context.admin());
        let lock = admin.as_ref().map_or_else(|_| admin::lock_on_record(home), Admin::lock_in_force);
        let store = match (&admin, admin::store_kind(home)) {
            (Ok(_), Ok(Some(kind))) => format!("open: {}", describe_store(&kind)),
            (admin, _) => admin.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default(),
        };
        let channel = admin.as_ref().ok().map(|admin| admin.channel().to_string());
        let catalog = Catalog::read(home).inspect_err(|error| warn(format!("{error:#}"))).ok();
        let unconfirmed = admin.as_ref().ok().zip(catalog).map(|(admin, catalog)| {
            admin.warnings(&catalog).into_iter().for_each(warn);
            unconfirmed(admin, &catalog)
        });
        let (unconfirmed, servers, waiting) = (unconfirmed.and_then(Result::ok), servers(home), waiting_calls(home));
        if self.format == Format::Json {
            let (locked, lock) = (!matches!(lock, Ok(None)), lock.ok().flatten());
            let status = json!({
                "locked": locked, "lock": lock, "store": store, "store_open": admin.is_ok(), "channel": channel,
                "servers": servers, "waiting_calls": waiting, "unconfirmed_presets": unconfirmed,
            });
            println!("{status:#}");
            return Ok(());
        }
        println!("Lock: {}", lock_line(lock));
        println!("Store: {store}");
        println!("Approvals: {}", channel.as_deref().unwrap_or("unknown until the store is open"));
        println!("Running servers: {}", counted(&servers));
        println!("Waiting calls: {}", counted(&waiting));
        println!("Unconfirmed presets: {}", unconfirmed.as_deref().map_or("unknown".to_owned(), counted));
        Ok(())
    }
}

/// The presets that could be called and whose seal does not hold.
pub fn unconfirmed(admin: &Admin<'_>, catalog: &Catalog) -> Result<Vec<String>> {
    let is_sealed = admin.seal_checker()?;
    let open =
        catalog.entries.iter().filter(|entry| entry.preset.rules.approval != Approval::Deny && !is_sealed(entry));
    Ok(open.map(|entry| entry.preset.name().to_owned()).collect())
}
