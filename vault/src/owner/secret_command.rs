//! Fetching a secret with the owner's command. The desk runs it, and gets only the writing ends of its two pipes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use protocol::desk::{SecretCommand, Task};
use protocol::limits::SECRET_BYTES;
use redact::{Redactor, Secret, finished_bytes};
use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};
use zeroize::Zeroizing;

use super::desk::Desk;

const READ_COMPLAINT_BYTES: usize = 4096;
const SHOWN_COMPLAINT_BYTES: usize = 300;
/// For what is still in the pipes when the command has exited.
const LAST_OUTPUT: Duration = Duration::from_millis(20);

struct Output {
    stdout: Zeroizing<Vec<u8>>,
    stderr: Zeroizing<Vec<u8>>,
    end: End,
}

enum End {
    Succeeded,
    Failed(String),
    TimedOut,
}

/// For `secret add`. Its error has the start of the command's standard error.
pub async fn try_secret_command(desk: &Desk, name: &str, command: &SecretCommand) -> Result<SecretString> {
    let output = run(desk, command).await?;
    output.secret(name, command).map_err(|error| anyhow!("{error}. {}", output.complaint()))
}

/// For a call. The agent and the log get none of the command's standard error, which may hold keys that we do not know.
pub(crate) async fn fetch_secret(desk: &Desk, name: &str, command: &SecretCommand) -> Result<SecretString> {
    let secret = run(desk, command).await?.secret(name, command);
    secret.map_err(|error| anyhow!("{error}. The user can run it in a terminal to see why"))
}

async fn run(desk: &Desk, command: &SecretCommand) -> Result<Output> {
    let (stdout_writer, stdout_pipe) = pipe::pipe()?;
    let (stderr_writer, stderr_pipe) = pipe::pipe()?;
    desk.send_descriptors(&[stdout_writer.into_blocking_fd()?, stderr_writer.into_blocking_fd()?])?;
    let mut running = desk.start(&state::crypto::nonce(), Task::Run(command.clone()));

    // Large enough from the start, since a buffer that grows leaves copies behind.
    let mut stdout = Zeroizing::new(Vec::with_capacity(SECRET_BYTES + 64));
    let mut stderr = Zeroizing::new(Vec::with_capacity(READ_COMPLAINT_BYTES));
    let mut stdout_pipe = stdout_pipe.take(SECRET_BYTES as u64 + 1);
    let mut stderr_pipe = stderr_pipe.take(READ_COMPLAINT_BYTES as u64);
    // An agent that the command leaves running may keep either pipe open, so only its exit ends the reading.
    let reading = async {
        let _ = tokio::join!(stdout_pipe.read_to_end(&mut stdout), stderr_pipe.read_to_end(&mut stderr));
        std::future::pending::<End>().await
    };
    let exiting = async {
        let Ok(answer) = timeout(Duration::from_secs(command.seconds), running.answer()).await else {
            return End::TimedOut;
        };
        sleep(LAST_OUTPUT).await;
        answer.map_or_else(End::Failed, |_| End::Succeeded)
    };
    let end = tokio::select! {
        biased;
        end = reading => end,
        end = exiting => end,
    };
    Ok(Output { stdout, stderr, end })
}

impl Output {
    fn secret(&self, name: &str, command: &SecretCommand) -> Result<SecretString> {
        let value = self.value();
        let problem = match &self.end {
            End::Succeeded if !value.trim().is_empty() && self.stdout.len() <= SECRET_BYTES => return Ok(value.into()),
            End::Succeeded => "it printed no text, or over 64 KiB".to_owned(),
            End::Failed(problem) => problem.clone(),
            End::TimedOut => format!("it took more than {} s", command.seconds),
        };
        bail!("the command for the secret `{name}` ({}) failed: {problem}", command.program.display())
    }

    fn value(&self) -> &str {
        let text = std::str::from_utf8(&self.stdout).unwrap_or_default();
        text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
    }

    /// The start of its standard error, without the value.
    fn complaint(&self) -> String {
        let mut redactor = Redactor::default();
        redactor.add(Arc::new(Secret::new(self.value().into())));
        let text = String::from_utf8_lossy(&self.stderr);
        let whole_bytes = if matches!(self.end, End::TimedOut) { finished_bytes(text.as_bytes()) } else { text.len() };
        redactor.scrub_start(&text, whole_bytes.min(SHOWN_COMPLAINT_BYTES)).trim().to_owned()
    }
}
