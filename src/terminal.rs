//! Talking to the person who ran the command.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::os::fd::AsFd;

use admin::Terminal;
use anyhow::{Context, Result, ensure};
use nix::sys::termios::{self, FlushArg, LocalFlags, SetArg, SpecialCharacterIndices};
use protocol::limits::SECRET_BYTES;
use protocol::prompt::Choice;
use protocol::prompt::Prompt;
use protocol::text::visible;
use secrecy::SecretString;
use zeroize::Zeroizing;

const CONTROL_C: u8 = 3;
/// A terminal silently drops what is typed past this in one line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

pub struct Tty(Option<File>);

impl Tty {
    /// Standard input if it is a terminal. Behind a pipe, the terminal that shows our messages.
    pub fn find() -> Self {
        let stdin = std::io::stdin();
        if stdin.is_terminal() {
            return Self(stdin.as_fd().try_clone_to_owned().ok().map(File::from));
        }
        if std::io::stderr().is_terminal() {
            return Self(File::open("/dev/tty").ok());
        }
        Self::absent()
    }

    pub fn absent() -> Self {
        Self(None)
    }

    /// Discards pending input, so that a key pressed earlier cannot answer a question that appears later.
    pub fn forget_typed_ahead(&self) {
        if let Some(file) = &self.0 {
            let _ = termios::tcflush(file, FlushArg::TCIFLUSH);
        }
    }

    fn file(&self) -> Result<&File> {
        self.0.as_ref().context("this needs a terminal")
    }

    fn read_line(&self) -> Result<Zeroizing<String>> {
        let mut file = self.file()?;
        let mut line = Zeroizing::new(Vec::with_capacity(LONGEST_LINE + 1));
        let mut byte = [0];
        while file.read(&mut byte)? == 1 && byte != *b"\n" {
            ensure!(byte != [CONTROL_C], "interrupted");
            line.push(byte[0]);
        }
        ensure!(line.len() < LONGEST_LINE, "a terminal cuts a line this long. Pipe the value in instead");
        let text = std::str::from_utf8(&line).context("that is not UTF-8 text")?;
        Ok(Zeroizing::new(text.trim_end_matches('\r').to_owned()))
    }

    /// A pasted private key is read to its last line, which would otherwise go to the shell.
    fn read_value(&self) -> Result<SecretString> {
        let mut value = Zeroizing::new(String::with_capacity(SECRET_BYTES));
        value.push_str(&self.read_line()?);
        let mut empty_lines = 0;
        while value.starts_with("-----BEGIN") && !value.contains("-----END") && empty_lines < 3 {
            let line = self.read_line()?;
            empty_lines += usize::from(line.is_empty());
            value.push('\n');
            value.push_str(&line);
        }
        Ok(value.as_str().into())
    }
}

impl Terminal for Tty {
    fn is_present(&self) -> bool {
        self.0.is_some()
    }

    fn tell(&self, line: &str) {
        eprintln!("{line}");
    }

    fn ask(&self, question: &str) -> Result<String> {
        eprint!("{question}");
        Ok(self.read_line()?.trim().to_lowercase())
    }

    fn choose(&self, prompt: &Prompt) -> Result<Choice> {
        // `approve` reads its prompts from files, which anything could have written.
        eprintln!("\n{}", visible(prompt.title()));
        for (label, value) in prompt.fields() {
            eprintln!("  {}: {}", visible(label), visible(value));
        }
        let window = prompt.buttons().into_iter().find(|(choice, _)| *choice == Choice::Window);
        let question = match window {
            Some((_, label)) => format!("Approve? [y/N, or w: {label}] "),
            None => "Approve? [y/N] ".to_owned(),
        };
        Ok(match self.ask(&question)?.as_str() {
            "y" | "yes" => Choice::Approve,
            "w" => prompt.choice(Choice::Window.key()),
            _ => Choice::Deny,
        })
    }

    fn read_hidden(&self, label: &str) -> Result<SecretString> {
        let file = self.file()?;
        let usual = termios::tcgetattr(file)?;
        let mut hidden = usual.clone();
        // Ctrl-C ends the line instead of the process, so that echo always comes back.
        hidden.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
        hidden.control_chars[SpecialCharacterIndices::VEOL as usize] = CONTROL_C;
        termios::tcsetattr(file, SetArg::TCSANOW, &hidden)?;
        eprint!("{label}");
        let value = self.read_value();
        termios::tcsetattr(file, SetArg::TCSANOW, &usual)?;
        eprintln!();
        value
    }
}

/// A secret's value: asked for without echo on a terminal, or else all of the input less one final line end.
pub fn read_secret(terminal: &Tty, label: &str) -> Result<SecretString> {
    if std::io::stdin().is_terminal() {
        return terminal.read_hidden(label);
    }
    // Twice the limit, for UTF-16.
    let too_many_bytes = 2 * SECRET_BYTES + 8;
    let mut bytes = Zeroizing::new(Vec::with_capacity(too_many_bytes + 64));
    std::io::stdin().take(too_many_bytes as u64).read_to_end(&mut bytes).context("cannot read standard input")?;
    ensure!(
        bytes.len() < too_many_bytes,
        "the secret is over the limit of {SECRET_BYTES} bytes, so nothing was stored"
    );
    let text = textfile::decode(&bytes).strict().map(Zeroizing::new).filter(|text| !text.contains('\0'));
    let text =
        text.context("the secret is not text, so nothing was stored. Encode it first, with base64 for example")?;
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).into())
}
