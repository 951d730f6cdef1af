//! What the program that starts a desk gives it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use policy::LocalRules;

/// Makes the rules for a transfer's local file from a preset's `allowed_local_paths`.
type MakeLocalRules = Box<dyn Fn(Vec<String>) -> Result<LocalRules>>;

pub struct Setup {
    /// `None` for the desk of a service's client, which only opens files.
    pub state: Option<Arc<dyn StateAccess>>,
    /// The guarded places come from this function, and never from the vault.
    pub local_rules: MakeLocalRules,
}

/// All that the desk can do with the config directory. Only the Telegram bot needs it.
pub trait StateAccess: Send + Sync {
    /// Creates the private directory in which desks pass button presses to each other, and returns its path.
    fn telegram_directory(&self) -> Result<PathBuf>;

    /// Locks mcp-warden in the name of `by`, and returns warnings for the owner.
    fn lock(&self, reason: &str, by: &str) -> Result<Vec<String>>;

    /// The reply to `/status`.
    fn status(&self) -> String;
}
