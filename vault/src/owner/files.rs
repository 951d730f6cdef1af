//! What comes from a desk as a descriptor: a transfer's local file, and a command's output.

use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use protocol::desk::{SecretCommand, ToDesk};
use protocol::limits::SECRET_BYTES;
use protocol::operation::Direction;
use protocol::policy::LocalRules;
use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use zeroize::Zeroizing;

use super::desk::{Desk, Shown};
use crate::redact::{Redactor, Secret, finished_bytes};

/// A service's caller could send a file that stalls, so every call on it, closing included, runs on another thread.
pub(crate) struct Untrusted(Option<Arc<File>>);

/// A download is dropped with this, unless it is kept.
pub(crate) struct LocalFile<'a> {
    pub file: Untrusted,
    pub metadata: Metadata,
    open: Shown<'a>,
}

impl Untrusted {
    pub(super) fn new(descriptor: OwnedFd) -> Self {
        Self(Some(Arc::new(descriptor.into())))
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.0.clone().context("the file is closed")?;
        Ok(tokio::task::spawn_blocking(move || work(&file)).await??)
    }
}

impl Drop for Untrusted {
    fn drop(&mut self) {
        let file = self.0.take();
        tokio::task::spawn_blocking(move || drop(file));
    }
}

impl LocalFile<'_> {
    pub async fn keep(self) -> Result<()> {
        let Shown { desk, nonce, .. } = &self.open;
        desk.request(nonce, &ToDesk::Keep { nonce: nonce.clone() }).answer().await.map(drop).map_err(anyhow::Error::msg)
    }
}

impl Desk {
    pub async fn open(&self, path: &str, direction: Direction, rules: &LocalRules) -> Result<LocalFile<'_>> {
        let nonce = crate::nonce();
        let mut open = self.request(
            &nonce,
            &ToDesk::Open { nonce: nonce.clone(), path: path.to_owned(), direction, roots: rules.roots.clone() },
        );
        let file = open
            .reply()
            .await
            .map_err(|problem| anyhow!("local {path}: {problem}"))?
            .1
            .context("the desk sent no file")?;
        let metadata = file.with(File::metadata).await?;
        ensure!(metadata.is_file(), "local {path}: it is not a regular file");
        Ok(LocalFile { file, metadata, open })
    }

    /// The desk runs the command, and gets only the writing ends of its two pipes.
    pub async fn fetch(&self, name: &str, command: &SecretCommand) -> Result<SecretString> {
        let ((stdout, output), (stderr, complaints)) = (pipe::pipe()?, pipe::pipe()?);
        sandbox::descriptors::send_with_byte(
            &self.descriptors,
            0,
            &[stdout.into_blocking_fd()?, stderr.into_blocking_fd()?],
        )?;
        let nonce = crate::nonce();
        let mut running = self.request(&nonce, &ToDesk::Run { nonce: nonce.clone(), command: command.clone() });
        let (mut value, mut said) =
            (Zeroizing::new(Vec::with_capacity(SECRET_BYTES + 64)), Zeroizing::new(Vec::with_capacity(4096)));
        let (mut output, mut complaints) = (output.take(SECRET_BYTES as u64 + 1), complaints.take(4096));
        // An agent that the command leaves running may keep either pipe open, so its exit is what ends this.
        let read = async {
            (
                tokio::join!(output.read_to_end(&mut value), complaints.read_to_end(&mut said)),
                std::future::pending::<()>().await,
            )
        };
        let exit = async { (running.answer().await, tokio::time::sleep(Duration::from_millis(20)).await).0 };
        let mut has_exited = false;
        let ended = tokio::select! {
            biased;
            _ = read => Ok(()),
            exit = tokio::time::timeout(Duration::from_secs(command.seconds), exit) => {
                has_exited = exit.is_ok();
                exit.unwrap_or_else(|_| Err(format!("it took more than {} s", command.seconds))).map(drop)
            }
        };
        let text = std::str::from_utf8(&value).unwrap_or_default();
        let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
        let is_usable = !text.trim().is_empty() && value.len() <= SECRET_BYTES;
        let Err(problem) =
            ended.and_then(|()| is_usable.then_some(()).ok_or("it printed no text, or over 64 KiB".to_owned()))
        else {
            return Ok(text.into());
        };
        let mut redactor = Redactor::default();
        redactor.add(Arc::new(Secret::new(text.into())));
        let said = String::from_utf8_lossy(&said);
        let shown_bytes = if has_exited { said.len() } else { finished_bytes(&said) };
        let said = redactor.scrub_start(&said, shown_bytes.min(300));
        let said = said.trim();
        Err(anyhow!("the command for the secret `{name}` ({}) failed: {problem}. {said}", command.program.display()))
    }
}
