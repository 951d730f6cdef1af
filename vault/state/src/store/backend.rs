//! What the keychain and the file store have in common.

use anyhow::Result;
use secrecy::SecretString;

pub trait Backend: Send {
    fn get(&self, name: &str) -> Result<Option<SecretString>>;
    /// The values of `names`. A name that is not stored is left out.
    fn get_all(&self, names: &[String]) -> Result<Vec<SecretString>> {
        names.iter().filter_map(|name| self.get(name).transpose()).collect()
    }
    /// `None` removes the entry.
    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()>;
    fn names(&self) -> Result<Vec<String>>;
    /// Entries that version 0.7.0 wrote in a form that can ruin a keyring. Setting such an entry again mends it.
    fn harmful_entries(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
