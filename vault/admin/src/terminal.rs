//! The terminal of the command that is running.

use anyhow::Result;
use protocol::prompt::{Choice, Prompt};
use secrecy::SecretString;

pub trait Terminal {
    fn is_present(&self) -> bool;
    fn tell(&self, line: &str);
    /// Shows the prompt and reads the answer.
    fn choose(&self, prompt: &Prompt) -> Result<Choice>;
    /// Reads a line without echo.
    fn read_hidden(&self, label: &str) -> Result<SecretString>;
}
