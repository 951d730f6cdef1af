//! `init` and `store`.

use std::path::PathBuf;

use anyhow::Result;
use vault::admin::{self, Setup, StoreChoice, StoreKind};
use vault::owner::Channel;

use super::Context;

pub const UNGUARDED: &str = "There is no desktop, Telegram or passphrase to prove who the owner is, \
                             so whoever can read the store can confirm a preset.";

/// Create the config directory and choose where secrets are stored
#[derive(Default, clap::Args)]
#[command(after_help = "Example:\n  mcp-warden init --store file")]
pub struct Init {
    /// The store [default: the keychain if it takes a write, else a file]
    #[arg(long, value_parser = ["keychain", "file"], ignore_case = true)]
    store: Option<String>,
    /// Keep the file store's key in this file, and ask for no passphrase
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Store {
    /// Ask for the passphrase, and keep the store open until `store close` or a reboot
    #[command(after_help = "Example:\n  mcp-warden store open")]
    Open,
    /// Forget the store's key. Running servers drop their secrets before their next call
    #[command(after_help = "Example:\n  mcp-warden store close")]
    Close,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<()> {
        self.set_up(context)?;
        if admin::original_is_present() {
            eprintln!("The original mcp-warden has secrets here. `mcp-warden secret adopt` copies them.");
        }
        eprintln!("Next: `mcp-warden secret add NAME`, then `mcp-warden preset add`.");
        Ok(())
    }

    pub fn set_up(self, context: &Context) -> Result<()> {
        let store = self
            .store
            .map(|word| if word.eq_ignore_ascii_case("file") { StoreChoice::File } else { StoreChoice::Keychain });
        anyhow::ensure!(
            store != Some(StoreChoice::Keychain) || self.key_file.is_none(),
            "--key-file is for the file store only"
        );
        let verb = if crate::edit::create_config(&context.home)? { "created" } else { "kept" };
        eprintln!("Config: {} ({verb})", context.home.config_file().display());
        let setup = Setup { store, key_file: self.key_file, desktop: crate::desk::has_desktop() };
        admin::init(&context.home, &setup, &context.terminal)?;
        admin::store_kind(&context.home)?.iter().for_each(|kind| eprintln!("Store: {}", describe_store(kind)));
        if let Ok(admin) = context.admin() {
            eprintln!("Approvals: {}", admin.channel());
            if admin.channel() == Channel::Unguarded {
                eprintln!("{UNGUARDED}");
            }
        }
        Ok(())
    }
}

impl Store {
    pub fn run(self, context: &Context) -> Result<()> {
        let (has_passphrase, done) = match self {
            Self::Open => (
                admin::open_store(&context.home, &context.terminal)?,
                "The store is open until `store close` or a reboot.",
            ),
            Self::Close => (admin::close_store(&context.home)?, "The store is closed."),
        };
        eprintln!(
            "{}",
            if has_passphrase {
                done
            } else {
                "This store has no passphrase, so it stays open. `mcp-warden lock` stops every call."
            }
        );
        Ok(())
    }
}

pub fn describe_store(kind: &StoreKind) -> String {
    match kind {
        StoreKind::Keychain => "the system keychain".to_owned(),
        StoreKind::Passphrase => {
            "an encrypted file, with a passphrase. After a reboot, run `mcp-warden store open`".to_owned()
        }
        StoreKind::KeyFile(path) => format!(
            "an encrypted file, with its key in {}. That protects a copy of the config directory, \
             but not against a program that runs as you, or a backup that holds both",
            path.display()
        ),
    }
}
