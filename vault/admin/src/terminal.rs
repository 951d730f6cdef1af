//! The terminal of the command that is running.

use anyhow::{Result, bail, ensure};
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
    /// Shows the question, and returns the answer trimmed and in lower case.
    fn ask(&self, _question: &str) -> Result<String> {
        bail!("this needs a terminal")
    }

    /// Asks a question to which the answer is yes or no. No is the default.
    fn agrees(&self, question: &str) -> Result<bool> {
        Ok(matches!(self.ask(&format!("{question} [y/N] "))?.as_str(), "y" | "yes"))
    }

    /// Lists what a command would destroy or break, in one sentence each, and fails unless the user agrees.
    /// `yes` is the command's `--yes`. With no losses there is no question.
    fn confirm_losses(&self, losses: &[String], yes: bool) -> Result<()> {
        for loss in losses {
            self.tell(&visible(loss));
        }
        if losses.is_empty() || yes {
            return Ok(());
        }
        ensure!(self.is_present(), "nothing was changed. To go ahead without a terminal, add --yes");
        ensure!(self.agrees("Go ahead?")?, "nothing was changed");
        Ok(())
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
