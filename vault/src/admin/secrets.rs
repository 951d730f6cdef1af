//! Adding, listing and removing secrets.

use anyhow::{Result, ensure};
use protocol::config::{check_secret_name, check_stored_name, is_guessable};
use protocol::desk::SecretCommand;
use protocol::limits::{self, at_most};
use protocol::prompt::Prompt;
use protocol::text::{all_of, shell_word};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::{Admin, Presence};
use crate::audit::Record;
use crate::owner;
use crate::store::original;

/// What became of one of the original mcp-warden's secrets.
pub enum Adopted {
    Copied,
    AlreadyHere,
    /// Ours has another value, and is kept.
    Differs,
}

pub fn original_is_present() -> bool {
    original::is_present()
}

impl Admin<'_> {
    pub fn secret_names(&self) -> Result<Vec<String>> {
        let mut names = self.store.backend.names()?;
        names.retain(|name| check_stored_name(name).is_ok());
        names.extend(self.keys.commands.keys().cloned());
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Writes anew the entries that could ruin a keyring, with their values unchanged. Returns how many there were.
    pub fn mend_entries(&self) -> Result<usize> {
        let _lock = self.home().lock("root")?;
        let harmful = self.store.backend.harmful_entries()?;
        for name in &harmful {
            if let Some(value) = self.store.backend.get(name)? {
                self.store.backend.set(name, Some(&value))?;
            }
        }
        Ok(harmful.len())
    }

    pub fn count_harmful_entries(&self) -> Result<usize> {
        Ok(self.store.backend.harmful_entries()?.len())
    }

    /// The secrets that are so short or so common that the mark in a result can give them away.
    pub fn guessable_secrets(&self) -> Result<Vec<String>> {
        let mut guessable = Vec::new();
        for name in self.secret_names()?.into_iter().filter(|name| check_secret_name(name).is_ok()) {
            if self.store.backend.get(&name)?.is_some_and(|value| is_guessable(value.expose_secret())) {
                guessable.push(name);
            }
        }
        Ok(guessable)
    }

    pub fn has_secret(&self, name: &str) -> Result<bool> {
        self.store.holds(&self.keys, name)
    }

    /// `None` if there is no such secret.
    pub fn secret_is(&self, name: &str, value: &SecretString) -> Result<Option<bool>> {
        check_stored_name(name).map_err(anyhow::Error::msg)?;
        Ok(self.store.backend.get(name)?.map(|stored| stored.expose_secret() == value.expose_secret()))
    }

    /// Copies each of the original's secrets that the store lacks. It deletes and replaces nothing.
    pub fn adopt(&self) -> Result<Vec<(String, Result<Adopted>)>> {
        let adopt = |name: &str| {
            let value = original::get(name)?
                .ok_or_else(|| anyhow::anyhow!("it is listed, but its value is gone. Add it again"))?;
            match self.secret_is(name, &value)? {
                Some(false) => Ok(Adopted::Differs),
                Some(true) if self.keys.fingerprints.contains_key(name) => Ok(Adopted::AlreadyHere),
                _ => self.add_secret(name, &value).map(|()| Adopted::Copied),
            }
        };
        Ok(original::names()?.into_iter().map(|name| (name.clone(), adopt(&name))).collect())
    }

    /// Stores the value, and reads it back.
    pub fn add_secret(&self, name: &str, value: &SecretString) -> Result<()> {
        ensure!(!value.expose_secret().trim().is_empty(), "the secret is empty, so nothing was stored");
        at_most("the secret", value.expose_secret().len(), limits::SECRET_BYTES, "bytes")
            .map_err(anyhow::Error::msg)?;
        self.change_secret(name, Some(value), "secret_add")?;
        ensure!(
            self.store.secret(name)?.expose_secret() == value.expose_secret(),
            "the store did not keep the secret `{name}`"
        );
        Ok(())
    }

    /// Asks the owner, and tries the command once. The name then stands for what it prints.
    pub fn add_command(&self, name: &str, command: SecretCommand) -> Result<()> {
        check_stored_name(name).map_err(anyhow::Error::msg)?;
        ensure!(
            self.keys.settings().secrets().all(|reserved| reserved != name),
            "the bot token and the proxy's password must be stored as values"
        );
        let line: Vec<String> = [command.program.to_string_lossy().into_owned()]
            .iter()
            .chain(&command.args)
            .map(|word| shell_word(word))
            .collect();
        let shown = |(variable, value): &(String, Zeroizing<String>)| match variable.ends_with("PATH")
            || variable.ends_with("HOME")
            || variable.ends_with("_DIR")
        {
            true => format!("{variable}={}", value.as_str()),
            false => variable.clone(),
        };
        let prompt = Prompt::new(&format!("mcp-warden: fetch the secret {name} with this command?"));
        let prompt =
            prompt.field("Command", &line.join(" ")).field("With", &all_of(command.environment.iter().map(shown)));
        let record = self.consent(
            Record::control("secret_command", &format!("__secret__/{name}"), &line[0]),
            prompt,
            Presence::Optional,
        )?;
        self.fetch(name, &command)?;
        self.store.put_command(name, command)?;
        self.record(record)
    }

    pub(super) fn fetch(&self, name: &str, command: &SecretCommand) -> Result<SecretString> {
        self.with_desk(Err(anyhow::anyhow!("no bot is needed")), async |desk| desk.fetch(name, command).await)?
    }

    /// Returns whether there was such a secret.
    pub fn remove_secret(&self, name: &str) -> Result<bool> {
        check_stored_name(name).map_err(anyhow::Error::msg)?;
        let existed = self.has_secret(name)?;
        if existed {
            self.change_secret(name, None, "secret_remove")?;
        }
        Ok(existed)
    }

    fn change_secret(&self, name: &str, value: Option<&SecretString>, action: &str) -> Result<()> {
        check_stored_name(name).map_err(anyhow::Error::msg)?;
        let mut record =
            Record::control(action, &format!("__secret__/{name}"), &format!("{} {name}", action.replace('_', " ")));
        if self.keys.settings().approval.telegram.as_ref().is_some_and(|telegram| telegram.bot_token_secret == name) {
            record = self.consent_to_bot_token(record, value)?;
        }
        self.store.put(name, value)?;
        self.record(record)
    }

    fn consent_to_bot_token(&self, record: Record, new: Option<&SecretString>) -> Result<Record> {
        ensure!(
            new.is_some(),
            "this is the bot token in force. Remove [approval.telegram] and run `mcp-warden preset confirm` first"
        );
        let mut bot = owner::bot(&self.store, self.keys.settings());
        // A revoked token cannot ask. Only the bot's owner can get another for the same bot, so that one asks instead.
        let bot_id = |token: &str| token.split(':').next().map(str::to_owned);
        if let (Ok(bot), Some(new)) = (&mut bot, new.map(|new| new.expose_secret().trim()))
            && bot_id(&bot.token) == bot_id(new)
        {
            bot.token = Zeroizing::new(new.to_owned());
        }
        // Once it is stored, only this bot can ask.
        let mut new_bot = owner::bot(&self.store, self.keys.settings());
        if let (Ok(new_bot), Some(new)) = (&mut new_bot, new) {
            new_bot.token = Zeroizing::new(new.expose_secret().trim().to_owned());
        }
        let prompt = Prompt::new("mcp-warden: replace the Telegram bot's token?")
            .field("Effect", "the new token's bot carries all approvals");
        let record = self.consent_through(bot, record, prompt, Presence::Optional)?;
        let text = "mcp-warden will ask for approvals through this bot.";
        let reached = self.with_desk(new_bot, async |desk| desk.announce(text).await)?;
        reached.map_err(|problem| anyhow::anyhow!("the token is not stored, as it would lock you out: {problem}"))?;
        Ok(record)
    }
}
