//! The terminal of the command that is running.

use anyhow::{Result, bail};
use protocol::prompt::{Choice, Prompt};
use protocol::text::visible;
use secrecy::SecretString;

pub trait Terminal {
    fn is_present(&self) -> bool;
    fn tell(&self, line: &str);
    fn warn(&self, warning: &str) {
        self.tell(&format!("warning: {}", visible(warning)));
    }
    fn warn_of_each(&self, warnings: Vec<String>) {
        warnings.iter().for_each(|warning| self.warn(warning));
    }
    /// Shows the prompt and reads the answer.
    fn choose(&self, prompt: &Prompt) -> Result<Choice>;
    /// Reads a line without echo.
    fn read_hidden(&self, label: &str) -> Result<SecretString>;
}

/// For work that must ask nobody, such as the web page's.
pub struct NoTerminal;

impl Terminal for NoTerminal {
    fn is_present(&self) -> bool {
        false
    }

    fn tell(&self, _line: &str) {}

    fn choose(&self, _prompt: &Prompt) -> Result<Choice> {
        bail!("this needs a terminal")
    }

    fn read_hidden(&self, _label: &str) -> Result<SecretString> {
        bail!("this needs a terminal")
    }
}
