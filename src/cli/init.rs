//! `init` and `store`.

use std::path::PathBuf;

use admin::StoreChoice;
use anyhow::Result;
use setup::first_run::{self, StoreOptions};

use crate::context::Context;

#[derive(clap::Args)]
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
    /// Forget the store's key. Running sessions drop their secrets before their next call
    #[command(after_help = "Example:\n  mcp-warden store close")]
    Close,
    /// Change the passphrase
    #[command(after_help = "Example:\n  mcp-warden store passphrase")]
    Passphrase,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<()> {
        let store = match self.store {
            Some(word) if word.eq_ignore_ascii_case("file") => Some(StoreChoice::File),
            Some(_) => Some(StoreChoice::Keychain),
            None => None,
        };
        anyhow::ensure!(
            store != Some(StoreChoice::Keychain) || self.key_file.is_none(),
            "--key-file is for the file store only"
        );
        first_run::run(&context.home, &context.terminal, StoreOptions { store, key_file: self.key_file })?;
        if admin::status::has_original_secrets() {
            eprintln!("The original mcp-warden has secrets here. `mcp-warden secret adopt` copies them.");
        }
        eprintln!("Next: `mcp-warden secret add NAME`, then `mcp-warden preset add`.");
        Ok(())
    }
}

impl Store {
    pub fn run(self, context: &Context) -> Result<()> {
        let (home, terminal) = (&context.home, &context.terminal);
        let done = match self {
            Self::Open if admin::open_store(home, terminal)? => "The store is open until `store close` or a reboot.",
            Self::Close if admin::close_store(home)? => "The store is closed.",
            Self::Open | Self::Close => {
                "This store has no passphrase, so it stays open. `mcp-warden lock` stops every call."
            }
            Self::Passphrase => {
                admin::change_passphrase(home, terminal)?;
                "The passphrase is changed, and the store is open. Older copies of state/store.json keep the old one."
            }
        };
        eprintln!("{done}");
        Ok(())
    }
}
