//! `backup` and `restore`.

use std::path::{Path, PathBuf};

use admin::edit::TextFile;
use admin::{Admin, Terminal};
use anyhow::{Context as _, Result, ensure};
use config::Config;
use protocol::text::{shell_word, visible};

use crate::context::Context;
use crate::output::warn;
use crate::terminal::read_secret;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden backup warden.age")]
pub struct Backup {
    /// The file, which must not exist yet
    file: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden restore warden.age")]
pub struct Restore {
    /// A file that `backup` wrote. Its passphrase is asked for without echo, or read from a pipe
    file: PathBuf,
}

impl Backup {
    pub fn run(self, context: &Context) -> Result<()> {
        let path = std::path::absolute(&self.file)?;
        let cannot_write = || format!("cannot write {}", path.display());
        ensure!(path.symlink_metadata().is_err(), "{} exists, and is left alone. Choose another name", path.display());
        let admin = context.admin()?;
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("")).with_context(cannot_write)?;
        let backup = admin.back_up(&path, file.as_file_mut())?;
        file.persist_noclobber(&path).with_context(cannot_write)?;
        let count = backup.secret_names().count();
        eprintln!("Wrote {}, with the config and {count} of the store's secrets.", path.display());
        for name in backup.commands.keys() {
            eprintln!("`{name}` comes from a command. The backup has the command, and not what it prints.");
        }
        Ok(())
    }
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<()> {
        let encrypted = std::fs::read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let passphrase = read_secret(&context.terminal, "The backup's passphrase: ")?;
        let backup = admin::Backup::decrypt(&encrypted, passphrase).context("nothing was restored")?;
        let admin = context.admin_with_store()?;
        let mut restoring = Restoring { context, left_out: 0 };

        for name in backup.secret_names() {
            restoring.secret(&admin, &backup, name)?;
        }
        for (path, text) in &backup.files {
            if context.home.is_users_own_file(path) {
                restoring.file(&context.home.resolve(path), text)?;
            }
        }
        let config_lock = context.home.lock("config")?;
        restoring.file(&context.home.config_file(), &backup.config)?;
        drop(config_lock);
        for (name, words) in &backup.commands {
            if !admin.has_secret(name)? {
                let words: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
                let line = format!("mcp-warden secret add {} --from-command -- {}", shell_word(name), words.join(" "));
                warn(format!("`{name}` came from a command. To use it here, run: {line}"));
            }
        }
        eprintln!("Next: `mcp-warden preset confirm`. A backup holds no confirmations.");
        for server in Config::parse(&backup.config).map(|config| config.servers).unwrap_or_default() {
            eprintln!("Then: `mcp-warden server confirm {}`.", server.name);
        }
        ensure!(
            restoring.left_out == 0,
            "{} of the backup's items differ from what is here, and were not restored",
            restoring.left_out
        );
        Ok(())
    }
}

struct Restoring<'a> {
    context: &'a Context,
    /// Items that differ, where nobody could be asked.
    left_out: usize,
}

impl Restoring<'_> {
    fn secret(&mut self, admin: &Admin<'_>, backup: &admin::Backup, name: &str) -> Result<()> {
        let subject = format!("the secret `{}`", visible(name));
        if !admin.differs_from_backup(backup, name)? || self.may_overwrite(&subject)? {
            let verb = if admin.restore_secret(backup, name)? { "Restored" } else { "Already here:" };
            eprintln!("{verb} {subject}.");
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, text: &str) -> Result<()> {
        let file = TextFile::read(path)?;
        let subject = visible(&path.to_string_lossy());
        let is_untouched = file.text().is_empty() || file.text() == admin::edit::EMPTY_CONFIG;
        if file.text() == text {
            eprintln!("Already here: {subject}.");
        } else if is_untouched || self.may_overwrite(&subject)? {
            if !is_untouched {
                keep_a_copy(path, file.text())?;
            }
            file.replace(text)?;
            eprintln!("Restored {subject}.");
        }
        Ok(())
    }

    fn may_overwrite(&mut self, subject: &str) -> Result<bool> {
        let terminal = &self.context.terminal;
        if !terminal.is_present() {
            self.left_out += 1;
            eprintln!("Kept {subject}, which differs from the backup's. Run this in a terminal to choose.");
            return Ok(false);
        }
        let answer = terminal.ask(&format!("Overwrite {subject} with the backup's, which differs? [y/N] "))?;
        let is_yes = matches!(answer.as_str(), "y" | "yes");
        if !is_yes {
            eprintln!("Kept {subject}.");
        }
        Ok(is_yes)
    }
}

/// A config that is overwritten may have presets that are newer than the backup.
fn keep_a_copy(path: &Path, text: &str) -> Result<()> {
    let copy = path.with_added_extension(format!("before-{}", jiff::Timestamp::now().as_second()));
    TextFile::read(&copy)?.replace(text)?;
    eprintln!("Kept what was there as {}.", visible(&copy.to_string_lossy()));
    Ok(())
}
