//! Making a backup, which is the one way that all secrets leave the store, and storing a backup's secrets.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use protocol::prompt::Prompt;
use secrecy::{ExposeSecret, SecretString};
use state::audit::{Control, Record};
use state::crypto;
use vault::Catalog;
use vault::owner::Channel;
use zeroize::Zeroizing;

use crate::admin::Admin;
use crate::backup_file::Backup;
use crate::consent::Presence;
use crate::passphrase::read_new_passphrase;

/// 32 characters, none of which looks like another.
const PASSPHRASE_ALPHABET: &[u8; 32] = b"abcdefghjkmnpqrstuvwxyz123456789";
const LOCKED: &str = "mcp-warden is locked, so no secret leaves the store. Run `mcp-warden unlock` first";

impl Admin<'_> {
    /// Writes the backup to `file`, which is at `path`. Whoever runs the command never chooses or learns its
    /// passphrase, unless they are the owner.
    pub fn back_up(&self, path: &Path, file: &mut File) -> Result<Backup> {
        ensure!(self.lock_in_force()?.is_none(), LOCKED);
        let asked_in = self.log.generation()?;
        let path = path.to_string_lossy();
        let mut prompt = Prompt::new("mcp-warden: back up all secrets?").field("File", &path);
        let generated = matches!(self.channel(), Channel::Desk(_)).then(random_passphrase);
        if let Some(passphrase) = &generated {
            prompt = prompt
                .field("Passphrase", passphrase.expose_secret())
                .field("Warning", "write it down before you approve. It is shown only here")
                .confidential();
        }
        let record = self.consent(Record::control(Control::Backup, "mcp-warden", &path), prompt, Presence::Required)?;
        let passphrase = match generated {
            Some(passphrase) => passphrase,
            None => read_new_passphrase(self.terminal, "New passphrase for the backup: ")?,
        };
        ensure!(!self.log.locked_since(asked_in)?, LOCKED);
        self.record(record)?;
        let backup = self.collect_backup()?;
        let encrypted = backup.encrypt(passphrase)?;
        file.write_all(&encrypted).and_then(|()| file.sync_all()).with_context(|| format!("cannot write {path}"))?;
        Ok(backup)
    }

    fn collect_backup(&self) -> Result<Backup> {
        let config = textfile::read(&self.home().config_file())?.unwrap_or_default();
        let mut backup =
            Backup { files: self.trusted_files(&config)?, config, secrets: BTreeMap::new(), commands: BTreeMap::new() };
        for name in self.secret_names()? {
            if let Some(command) = self.keys.commands.get(&name) {
                let program = command.program.to_string_lossy().into_owned();
                backup.commands.insert(name, [vec![program], command.args.clone()].concat());
            } else {
                let value = Zeroizing::new(self.store.secret(&name)?.expose_secret().to_owned());
                backup.secrets.insert(name, value);
            }
        }
        Ok(backup)
    }

    /// The files in the config directory that the config refers to. A config that cannot be parsed has none.
    fn trusted_files(&self, config: &str) -> Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        let Ok(catalog) = Catalog::parse(self.home(), config) else { return Ok(files) };
        let of_presets = catalog.rules.iter().flat_map(|loaded| loaded.preset.trusted_files());
        let of_settings = catalog.settings.iter().filter_map(|settings| settings.network.ca_file.as_deref());
        for path in of_presets.chain(of_settings).filter(|path| self.home().is_users_own_file(path)) {
            files.extend(textfile::read(&self.home().resolve(path))?.map(|text| (path.to_owned(), text)));
        }
        Ok(files)
    }

    /// Whether the store has a different value than the backup for this secret.
    pub fn differs_from_backup(&self, backup: &Backup, name: &str) -> Result<bool> {
        Ok(self.secret_is(name, &value_in(backup, name)?)? == Some(false))
    }

    /// Returns whether anything changed.
    pub fn restore_secret(&self, backup: &Backup, name: &str) -> Result<bool> {
        let value = value_in(backup, name)?;
        if self.secret_is(name, &value)? == Some(true) && self.keys.has_fingerprint(name) {
            return Ok(false);
        }
        self.add_secret(name, &value).map(|()| true)
    }
}

fn value_in(backup: &Backup, name: &str) -> Result<SecretString> {
    Ok(backup.secrets.get(name).context("the backup has no such secret")?.as_str().into())
}

/// 100 bits, in four groups of five characters.
fn random_passphrase() -> SecretString {
    let mut passphrase = Zeroizing::new(String::with_capacity(24));
    for (index, byte) in Zeroizing::new(crypto::random::<20>()).iter().enumerate() {
        if index > 0 && index % 5 == 0 {
            passphrase.push('-');
        }
        passphrase.push(char::from(PASSPHRASE_ALPHABET[usize::from(byte % 32)]));
    }
    passphrase.as_str().into()
}
