//! Writing a backup, and restoring one without losing what is here.

use std::path::Path;

use admin::edit::{EMPTY_CONFIG, TextFile};
use admin::{Admin, Backup, Home, Terminal};
use anyhow::{Context, Result, ensure};
use config::Config;
use protocol::text::{shell_word, visible};

use crate::first_run::open_or_create_store;

/// The file appears whole or not at all, and replaces no other. `path` is absolute.
pub fn write(home: &Home, terminal: &dyn Terminal, path: &Path) -> Result<Backup> {
    let cannot_write = || format!("cannot write {}", path.display());
    ensure!(path.symlink_metadata().is_err(), "{} exists, and is left alone. Choose another name", path.display());
    let admin = Admin::open(home, terminal)?;
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("")).with_context(cannot_write)?;
    let backup = admin.back_up(path, file.as_file_mut())?;
    file.persist_noclobber(path).with_context(cannot_write)?;
    Ok(backup)
}

/// Asks before it overwrites a secret or a file. With no terminal, it keeps each such item and fails at the end.
pub fn restore(home: &Home, terminal: &dyn Terminal, backup: &Backup) -> Result<()> {
    let admin = open_or_create_store(home, terminal)?;
    let mut restoring = Restoring { terminal, left_out: 0 };

    for name in backup.secret_names() {
        restoring.secret(&admin, backup, name)?;
    }
    for (path, text) in &backup.files {
        if home.is_users_own_file(path) {
            restoring.file(&home.resolve(path), text)?;
        }
    }
    let config_lock = home.lock("config")?;
    restoring.file(&home.config_file(), &backup.config)?;
    drop(config_lock);
    for (name, words) in &backup.commands {
        if !admin.has_secret(name)? {
            let words: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
            let line = format!("mcp-warden secret add {} --from-command -- {}", shell_word(name), words.join(" "));
            terminal.warn(&format!("`{name}` came from a command. To use it here, run: {line}"));
        }
    }
    terminal.tell("Next: `mcp-warden preset confirm`. A backup holds no confirmations.");
    for server in Config::parse(&backup.config).map(|config| config.servers).unwrap_or_default() {
        terminal.tell(&format!("Then: `mcp-warden server confirm {}`.", server.name));
    }
    ensure!(
        restoring.left_out == 0,
        "{} of the backup's items differ from what is here, and were not restored",
        restoring.left_out
    );
    Ok(())
}

struct Restoring<'a> {
    terminal: &'a dyn Terminal,
    /// How many items differ from the backup's and were kept, since nobody could be asked.
    left_out: usize,
}

impl Restoring<'_> {
    fn secret(&mut self, admin: &Admin<'_>, backup: &Backup, name: &str) -> Result<()> {
        let subject = format!("the secret `{}`", visible(name));
        if !admin.differs_from_backup(backup, name)? || self.may_overwrite(&subject)? {
            let verb = if admin.restore_secret(backup, name)? { "Restored" } else { "Already here:" };
            self.terminal.tell(&format!("{verb} {subject}."));
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, text: &str) -> Result<()> {
        let file = TextFile::read(path)?;
        let subject = visible(&path.to_string_lossy());
        let is_untouched = file.text().is_empty() || file.text() == EMPTY_CONFIG;
        if file.text() == text {
            self.terminal.tell(&format!("Already here: {subject}."));
        } else if is_untouched || self.may_overwrite(&subject)? {
            if !is_untouched {
                self.keep_a_copy(path, file.text())?;
            }
            file.replace(text)?;
            self.terminal.tell(&format!("Restored {subject}."));
        }
        Ok(())
    }

    fn may_overwrite(&mut self, subject: &str) -> Result<bool> {
        if !self.terminal.is_present() {
            self.left_out += 1;
            self.terminal
                .tell(&format!("Kept {subject}, which differs from the backup's. Run this in a terminal to choose."));
            return Ok(false);
        }
        let is_yes = self.terminal.agrees(&format!("Overwrite {subject} with the backup's, which differs?"))?;
        if !is_yes {
            self.terminal.tell(&format!("Kept {subject}."));
        }
        Ok(is_yes)
    }

    /// A config that is overwritten may have presets that are newer than the backup.
    fn keep_a_copy(&self, path: &Path, text: &str) -> Result<()> {
        let copy = path.with_added_extension(format!("before-{}", jiff::Timestamp::now().as_second()));
        TextFile::read(&copy)?.replace(text)?;
        self.terminal.tell(&format!("Kept what was there as {}.", visible(&copy.to_string_lossy())));
        Ok(())
    }
}
