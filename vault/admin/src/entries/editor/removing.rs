//! Taking an entry away: revoking, denying or removing a preset, and removing a server. The owner is never asked.

use anyhow::{Result, bail};
use jiff::Timestamp;
use policy::EntryId;
use state::lock::Narrowing;
use state::seal_name;
use state::seals::Seals;

use super::comparison::{Change, Versions};
use super::handle::Editor;
use crate::admin::Admin;
use crate::edit::{ConfigEdit, EntryEdit};

impl Editor<'_> {
    /// Ends the preset's access now, by setting its expiry.
    pub fn revoke_preset(&self, name: &str) -> Result<()> {
        self.withdraw_preset(name, Narrowing::Revoke, &format!("Revoked preset `{name}`."), &|edit| {
            // An earlier expiry stays, since moving it to the present would widen.
            let expiry = edit.before().and_then(|before| before.preset.rules.expires_at);
            let end = expiry.into_iter().fold(Timestamp::now(), Timestamp::min);
            edit.set("expires_at", format!("{end:.0}"))
        })
    }

    /// For a `change` that sets the preset's approval to deny.
    pub fn deny_preset(&self, name: &str, done: &str, change: Change<'_>) -> Result<()> {
        self.withdraw_preset(name, Narrowing::Deny, done, change)
    }

    pub fn remove_preset(&self, name: &str) -> Result<()> {
        // A removal that was cut short has deleted the table, and left the seal behind.
        let has_seal = Seals::is_on_file(self.home, &seal_name::of_rules(name)).unwrap_or(false);
        self.withdraw_preset(name, Narrowing::Remove, &format!("Removed preset `{name}`."), &|edit| {
            if has_seal && !edit.exists() { Ok(()) } else { edit.remove() }
        })
    }

    /// Takes a preset away from running vaults, even if the config cannot be read or written.
    fn withdraw_preset(&self, name: &str, how: Narrowing, done: &str, change: Change<'_>) -> Result<()> {
        let entry = EntryId::preset(name);
        let saved = ConfigEdit::begin(self.home).and_then(|mut edit| {
            change(&mut EntryEdit::new(&mut edit, &entry))?;
            let versions = Versions::of(&edit)?;
            edit.save().map(|()| versions)
        });
        let edited = saved.as_ref().ok().and_then(|versions| versions.edited(&entry));
        // With no seal to transfer the store stays closed, so that a keychain which hangs cannot hold this up.
        let admin = edited.and_then(|_| self.open_store());
        self.narrow(admin.as_ref(), &entry, how, edited)?;
        if let Err(error) = saved {
            bail!("{error:#}. config.toml is unchanged, but no running server will use a preset of exactly this name");
        }
        self.terminal
            .tell(&format!("{done} Its calls under way have been ended, and running servers refuse new ones."));
        Ok(())
    }

    /// Deletes a server with its secrets and seals. `edit_clients` deletes the clients' entries that run it.
    ///
    /// The `[[server]]` goes last, so that running the command again finishes a removal that was cut short.
    pub fn remove_server(&self, admin: &Admin<'_>, name: &str, edit_clients: impl FnOnce()) -> Result<()> {
        let mut edit = ConfigEdit::begin(self.home)?;
        edit.remove(&EntryId::server(name))?;
        edit_clients();
        admin.forget_server(name)?;
        edit.save()
    }
}
