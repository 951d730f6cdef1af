//! File transfers. Each goes to a temporary name first, so one that fails leaves its destination as it was.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use protocol::message::Progress;
use protocol::operation::{Direction, Transfer};
use protocol::policy::{Allow, SshRules, check_remote};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use tokio::time::Instant;

use crate::catalog::Entry;
use crate::owner::LocalFile;
use crate::permit::Permit;
use crate::redact::Redacted;
use crate::upstream::{Outcome, PROBE_TIME_LIMIT, TimeLimit};

/// The most that every server takes in one request.
const CHUNK: u64 = 32 << 10;
const CHUNKS_IN_FLIGHT: usize = 32;
const REPORT_EVERY: Duration = Duration::from_millis(500);

struct Remote {
    sftp: RawSftpSession,
    _slot: super::Slot,
}

/// A remote temporary file, which is removed unless it was renamed.
struct Unfinished(Option<(Arc<Remote>, String)>);

pub(in crate::upstream) async fn transfer(permit: &Permit<'_>, entry: &Entry, transfer: &Transfer) -> Result<Outcome> {
    let Allow::Ssh(SshRules { sftp: Some(rules), .. }) = &entry.preset.rules.allow else {
        bail!("the preset allows no transfers")
    };
    let (time, mut unfinished) = (TimeLimit::of(entry, 600), Unfinished(None));
    let work = async {
        let local = permit.session.files().open(&transfer.local, transfer.direction, &rules.local).await?;
        let remote = Arc::new(Remote::start(permit, entry, time).await?);
        let path =
            remote.resolve(transfer, &rules.remote).await.with_context(|| format!("remote {}", transfer.remote))?;
        match transfer.direction {
            Direction::Get => {
                let bytes = remote
                    .download(permit, &path, &local)
                    .await
                    .with_context(|| format!("cannot get {}", transfer.remote))?;
                local.keep().await.map(|()| bytes)
            }
            Direction::Put => remote
                .upload(permit, &local, &path, &mut unfinished)
                .await
                .with_context(|| format!("cannot put {}", transfer.remote)),
        }
    };
    let bytes = time.run("and the destination is as it was", work).await;
    remove(unfinished.0.take()).await;
    let redactor = permit.redactor();
    let result = Redacted::result(
        Vec::new(),
        [
            ("bytes", Some(Redacted::number(bytes? as i64))),
            ("direction", Some(Redacted::clean_text(transfer.direction.word()))),
            ("remote", Some(redactor.string(&transfer.remote))),
            ("local", Some(redactor.string(&transfer.local))),
        ],
    );
    Ok(Outcome { result, status: 200 })
}

impl Remote {
    async fn start(permit: &Permit<'_>, entry: &Entry, time: TimeLimit) -> Result<Self> {
        let (channel, slot) = super::session(permit, entry).await?;
        channel.request_subsystem(true, "sftp").await?;
        let sftp = RawSftpSession::new(super::into_stream(channel, ()));
        sftp.init().await.context("the server offers no SFTP")?;
        sftp.set_timeout(time.length.as_secs() + 1);
        Ok(Self { sftp, _slot: slot })
    }

    async fn real_path(&self, path: &str) -> Result<String> {
        Ok(self
            .sftp
            .realpath(path)
            .await?
            .files
            .into_iter()
            .next()
            .context("the server resolved it to nothing")?
            .filename)
    }

    /// Where the path really leads, if that is inside where the allowed trees really are.
    async fn resolve(&self, transfer: &Transfer, roots: &[String]) -> Result<String> {
        let (directory, name) = transfer.remote.rsplit_once('/').unwrap_or_default();
        let path = match self.sftp.lstat(&transfer.remote).await {
            Err(_) if transfer.direction == Direction::Put => {
                format!("{}/{name}", self.real_path(&format!("{directory}/")).await?.trim_end_matches('/'))
            }
            found => found.map(|_| self.real_path(&transfer.remote))?.await?,
        };
        let real_roots: Vec<String> =
            stream::iter(roots.to_vec()).filter_map(async |root| self.real_path(&root).await.ok()).collect().await;
        let is_inside = real_roots.iter().any(|root| std::path::Path::new(&path).starts_with(root));
        ensure!(is_inside && !path.contains("/../"), "a link leads out of the preset's `sftp_allowed_paths`");
        let home = self.real_path(".").await.context("the server does not say where the user's home is")?;
        check_remote(&path, &real_roots, Some(&home)).map_err(anyhow::Error::msg)?;
        let kind =
            self.sftp.lstat(&path).await.ok().and_then(|found| found.attrs.permissions).map(|mode| mode & 0o170_000);
        ensure!(kind.is_none_or(|kind| kind == 0o100_000), "it is not a regular file");
        Ok(path)
    }

    async fn download(&self, permit: &Permit<'_>, path: &str, local: &LocalFile<'_>) -> Result<u64> {
        let handle = self.sftp.open(path, OpenFlags::READ, FileAttributes::empty()).await?.handle;
        let mut meter = Meter::new(permit, self.sftp.fstat(&handle).await?.attrs.size);
        let mut chunks =
            stream::iter(0..).map(|index| self.read_chunk(&handle, index * CHUNK)).buffered(CHUNKS_IN_FLIGHT);
        while let Some(chunk) = chunks.try_next().await? {
            let (offset, length) = (meter.done, chunk.len() as u64);
            local
                .file
                .with(move |file| file.write_all_at(&chunk, offset))
                .await
                .context("cannot write the local file")?;
            meter.advance(length);
            if length < CHUNK {
                break;
            }
        }
        Ok(meter.done)
    }

    /// Short only at the file's end.
    async fn read_chunk(&self, handle: &str, offset: u64) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        while let Some(missing @ 1..) = CHUNK.checked_sub(chunk.len() as u64) {
            match self.sftp.read(handle, offset + chunk.len() as u64, missing as u32).await {
                Err(Error::Status(status)) if status.status_code == StatusCode::Eof => break,
                Ok(read) if read.data.is_empty() || read.data.len() as u64 > missing => {
                    bail!("the server sent a chunk of the wrong size")
                }
                read => chunk.extend_from_slice(&read?.data),
            }
        }
        Ok(chunk)
    }

    async fn upload(
        self: &Arc<Self>,
        permit: &Permit<'_>,
        local: &LocalFile<'_>,
        path: &str,
        unfinished: &mut Unfinished,
    ) -> Result<u64> {
        let temporary = format!(
            "{}/.mcp-warden-{}",
            path.rsplit_once('/').unwrap_or_default().0,
            hex::encode(crate::random::<8>())
        );
        let (existing, metadata) = (self.sftp.stat(path).await.ok(), &local.metadata);
        let local_mode = std::os::unix::fs::MetadataExt::mode(metadata);
        let mode = existing.as_ref().and_then(|found| found.attrs.permissions).unwrap_or(local_mode) & 0o777;
        let attributes = FileAttributes { permissions: Some(mode), ..FileAttributes::empty() };
        unfinished.0 = Some((self.clone(), temporary.clone()));
        let handle = self
            .sftp
            .open(&temporary, OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE, attributes.clone())
            .await?
            .handle;

        let (size, mut meter) = (metadata.len(), Meter::new(permit, Some(metadata.len())));
        let write = async |offset: u64| {
            let mut chunk = vec![0; CHUNK.min(size - offset) as usize];
            let chunk = local
                .file
                .with(move |file| file.read_exact_at(&mut chunk, offset).map(|()| chunk))
                .await
                .context("the local file shrank, or cannot be read")?;
            self.sftp.write(&handle, offset, chunk).await?;
            anyhow::Ok(CHUNK.min(size - offset))
        };
        let mut written = stream::iter((0..size).step_by(CHUNK as usize)).map(write).buffered(CHUNKS_IN_FLIGHT);
        while let Some(length) = written.try_next().await? {
            meter.advance(length);
        }
        if let Some(FileAttributes { uid, gid, .. }) = existing.as_ref().map(|found| found.attrs.clone()) {
            // Only root may give a file away.
            let _ = self.sftp.fsetstat(&handle, FileAttributes { uid, gid, ..FileAttributes::empty() }).await;
            // The server's umask must not change the mode of a file that is replaced.
            self.sftp.fsetstat(&handle, attributes).await?;
        }
        self.sftp.close(&handle).await?;
        if existing.is_some() {
            self.replace(&temporary, path).await?
        } else {
            drop(self.sftp.rename(&temporary, path).await?)
        }
        unfinished.0 = None;
        Ok(size)
    }

    /// SFTP's own rename refuses to replace a file.
    async fn replace(&self, from: &str, to: &str) -> Result<()> {
        let request =
            [from, to].iter().flat_map(|path| [&(path.len() as u32).to_be_bytes(), path.as_bytes()].concat()).collect();
        match self.sftp.extended("posix-rename@openssh.com", request).await? {
            Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
            _ => bail!("the server cannot replace the file in one step. Put it under a new name"),
        }
    }
}

async fn remove(temporary: Option<(Arc<Remote>, String)>) {
    if let Some((remote, path)) = temporary {
        let _ = tokio::time::timeout(PROBE_TIME_LIMIT, remote.sftp.remove(path)).await;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        tokio::spawn(remove(self.0.take()));
    }
}

struct Meter<'a> {
    permit: &'a Permit<'a>,
    done: u64,
    total: Option<u64>,
    next_report: Instant,
}

impl<'a> Meter<'a> {
    fn new(permit: &'a Permit<'a>, total: Option<u64>) -> Self {
        Self { permit, done: 0, total, next_report: Instant::now() }
    }

    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if Instant::now() >= self.next_report {
            self.next_report = Instant::now() + REPORT_EVERY;
            self.permit.report(Progress::Transferred { bytes: self.done, total: self.total });
        }
    }
}
