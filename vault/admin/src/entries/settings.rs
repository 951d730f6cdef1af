//! Confirming `[approval]` and `[network]`. They have no seal: the store keeps a copy of the confirmed settings.

use anyhow::{Context, Result};
use config::describe;
use policy::{EntryId, Settings};
use protocol::prompt::{Field, Prompt};
use state::audit::{Control, Decision, Record};
use vault::owner;

use super::pending::{Description, Layout, Pending};
use crate::admin::Admin;

pub(super) struct PendingSettings<'a>(pub &'a Settings);

impl Pending for PendingSettings<'_> {
    fn id(&self) -> EntryId {
        EntryId::Settings
    }

    fn describe(&self, _admin: &Admin<'_>, layout: Layout) -> Result<Description> {
        let question = "use these approval and network settings".to_owned();
        let heading = (layout == Layout::AmongOthers).then(|| Field::new("New settings", "[approval] and [network]"));
        let widening = heading.into_iter().chain(describe::settings(self.0)).collect();
        Ok(Description { question, widening, ..Description::default() })
    }

    fn record(&self, _admin: &Admin<'_>) -> Record {
        let mut summary = Prompt::new("").with_fields(describe::settings(self.0)).body().replace('\n', "; ");
        for secret in self.0.secrets() {
            summary = summary.replace(secret, &policy::name_unless_a_key(secret));
        }
        Record::control(Control::ConfirmSettings, "mcp-warden", &summary)
    }

    fn seal(&self, admin: &Admin<'_>, decision: Decision) -> Result<()> {
        let settings = self.0;
        // Once Telegram is the channel, only an answer in Telegram can change the settings. So the bot must work.
        if settings.approval.telegram.is_some() {
            admin
                .announce(owner::bot(&admin.store, settings), "mcp-warden will ask for approvals in this chat.")
                .context("the settings are not in force, as they would lock you out")?;
        }
        let record = self.record(admin).decided(decision);
        admin.change_store(record, |store| store.update_member(|member| member.settings = settings.clone()))
    }

    /// Reads the store, since `admin` keeps the settings that were in force when it was opened.
    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool> {
        Ok(admin.store.keys()?.settings() == self.0)
    }
}
