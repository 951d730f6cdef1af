//! An open store, of either kind.

use anyhow::{Context, Result};
use protocol::desk::SecretCommand;
use protocol::failure::{Code, Failure};
use secrecy::{ExposeSecret, SecretString};

use super::backend::Backend;
use super::file::FileStore;
use super::keychain::Keychain;
use super::root::Root;
use super::store_file::{StoreFile, StoreKind};
use crate::home::Home;
use crate::keys::{Keys, Member};

/// Every method blocks, and a keychain may take long to answer.
pub struct Store {
    pub home: Home,
    pub file: StoreFile,
    pub backend: Box<dyn Backend>,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let file = StoreFile::require(home)?;
        let backend: Box<dyn Backend> = match &file.encrypted {
            Some(encrypted) => Box::new(FileStore::open(home, &file.id, encrypted)?),
            None => Box::new(Keychain::connect()?),
        };
        Ok(Self { home: home.clone(), file, backend })
    }

    pub fn secret(&self, name: &str) -> Result<SecretString> {
        self.backend.get(name)?.with_context(|| Failure::new(Code::MissingSecret, policy::missing_secret(name)))
    }

    /// Whether there is such a secret, without reading it.
    pub fn holds(&self, keys: &Keys, name: &str) -> Result<bool> {
        Ok(keys.has_secret(name) || self.backend.names()?.iter().any(|stored| stored == name))
    }

    pub fn keys(&self) -> Result<Keys> {
        let root = self.root()?;
        let keys = root.keys(&root.members[self.own_index(&root)?]);
        Ok(Keys { has_passphrase: self.file.kind() == StoreKind::Passphrase, ..keys })
    }

    /// Stores or removes a value. A fingerprint says that its secret is there, so the old fingerprint is removed first
    /// and the new fingerprint is written last.
    pub fn put(&self, name: &str, value: Option<&SecretString>) -> Result<()> {
        let keys = self.keys()?;
        self.update_root(|root| {
            root.fingerprints.remove(name);
            Ok(())
        })?;
        self.backend.set(name, value)?;
        self.update_root(|root| {
            if let Some(value) = value {
                root.fingerprints.insert(name.to_owned(), keys.fingerprint(value.expose_secret().trim().as_bytes()));
            }
            root.commands.remove(name);
            root.imported.remove(name);
            Ok(())
        })
    }

    /// Writes the root entry again as it is, which is the first step of every change.
    pub fn check_writable(&self) -> Result<()> {
        self.update_root(|_| Ok(()))
    }

    /// A command wins over a stored value, so a kill between these writes loses neither.
    /// Of `printed`, the command's present value, only the fingerprint is kept.
    pub fn put_command(&self, name: &str, command: SecretCommand, printed: &SecretString) -> Result<()> {
        let fingerprint = self.keys()?.fingerprint(printed.expose_secret().trim().as_bytes());
        self.update_root(|root| {
            root.fingerprints.insert(name.to_owned(), fingerprint);
            root.imported.remove(name);
            root.commands.insert(name.to_owned(), command);
            Ok(())
        })?;
        self.backend.set(name, None)
    }

    /// The mark stays until the secret is replaced or removed.
    pub fn mark_imported(&self, name: &str) -> Result<()> {
        self.update_root(|root| {
            root.imported.insert(name.to_owned());
            Ok(())
        })
    }

    pub fn is_imported(&self, name: &str) -> Result<bool> {
        Ok(self.root()?.imported.contains(name))
    }

    pub fn finish_init(&self) -> Result<()> {
        self.update_root(|root| {
            root.finish_init(&self.file.id);
            Ok(())
        })
    }

    /// Changes this directory's own part of the root entry.
    pub fn update_member(&self, change: impl FnOnce(&mut Member)) -> Result<()> {
        self.update_root(|root| {
            let index = self.own_index(root)?;
            change(&mut root.members[index]);
            Ok(())
        })
    }

    pub fn is_member_of(&self, root: &Root) -> bool {
        self.own_index(root).is_ok()
    }

    fn update_root(&self, change: impl FnOnce(&mut Root) -> Result<()>) -> Result<()> {
        let _lock = self.home.lock("root")?;
        let mut root = self.root()?;
        self.own_index(&root)?;
        change(&mut root)?;
        root.write(&*self.backend)
    }

    fn root(&self) -> Result<Root> {
        Root::read(&*self.backend)?.context("the keychain has lost mcp-warden's entries. Run `mcp-warden init`")
    }

    fn own_index(&self, root: &Root) -> Result<usize> {
        // A file store lies inside its directory, and so may move with it.
        let may_move = self.file.encrypted.is_some();
        let is_ours = |member: &Member| member.id == self.file.id && (may_move || member.dir == self.home.dir());
        root.members.iter().position(is_ours).context(
            "the keychain's entries belong to another config directory. Run `mcp-warden init` to ask its owner for them",
        )
    }
}
