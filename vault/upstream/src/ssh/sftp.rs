//! File transfers. A file goes to a temporary name first, so a failed transfer leaves its destination as it was.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use policy::CheckedTransfer;
use protocol::operation::Direction;
use redact::{Fill, REDACTED_NOTICE, Redacted, RedactedBytes, StreamRedactor};
use russh_sftp::protocol::{FileAttributes, OpenFlags};

use super::sftp_session::{CHUNK, SftpSession};
use crate::call::{Call, Reply};
use crate::local_file::LocalFile;
use crate::meter::Meter;
use crate::secrets::random_name;
use crate::time_limit::{DEFAULT_FILE_TIME_LIMIT, PROBE_TIME_LIMIT};

const CHUNKS_IN_FLIGHT: usize = 32;
/// Each search for secrets reads the end of the previous search again, so a search for each chunk would be slow.
const BYTES_PER_SEARCH: u64 = 16 * CHUNK;
const CHANGED: &str = "So the file differs from the server's.";

struct Transfer<'a> {
    call: &'a Call<'a>,
    local: &'a LocalFile,
    sftp: Arc<SftpSession>,
    /// The remote path, with its links resolved.
    remote: String,
}

struct RemoteTemporary {
    sftp: Arc<SftpSession>,
    path: String,
}

/// Removes the temporary file that it still holds.
struct Unfinished(Option<RemoteTemporary>);

pub(crate) async fn run(call: &Call<'_>, checked: &CheckedTransfer) -> Result<Reply> {
    let local = call.local_files.first().context("the desk sent no file")?;
    let time = call.time_limit(DEFAULT_FILE_TIME_LIMIT);
    let mut unfinished = Unfinished(None);
    let mut stream_redactor = StreamRedactor::new(call.secrets.redactor(), Fill::SameLength);
    let work = async {
        let sftp = Arc::new(SftpSession::start(call, time).await?);
        let remote = sftp.resolve(checked).await.with_context(|| format!("remote {}", checked.remote))?;
        let transfer = Transfer { call, local, sftp, remote };
        let bytes = match checked.direction {
            Direction::Get => transfer.download(&mut stream_redactor).await,
            Direction::Put => transfer.upload(&mut unfinished).await,
        };
        bytes.with_context(|| format!("cannot {} {}", checked.direction.word(), checked.remote))
    };
    let bytes = time.run("and the destination is as it was", work).await;
    if let Some(temporary) = unfinished.0.take() {
        temporary.remove().await;
    }
    let redactor = call.secrets.redactor();
    let members = [
        ("bytes", Some(Redacted::number(bytes? as i64))),
        ("direction", Some(Redacted::clean_text(checked.direction.word()))),
        ("remote", Some(redactor.string(&checked.remote))),
        ("local", Some(redactor.string(&checked.local))),
    ];
    let notices =
        if stream_redactor.has_found() { vec![REDACTED_NOTICE.to_owned(), CHANGED.to_owned()] } else { Vec::new() };
    Ok(Reply { has_saved: checked.direction == Direction::Get, ..Reply::done(Redacted::result(notices, members)) })
}

impl Transfer<'_> {
    /// A mark keeps the length, so that an archive still opens.
    async fn download(&self, redactor: &mut StreamRedactor) -> Result<u64> {
        let handle = self.sftp.raw.open(&self.remote, OpenFlags::READ, FileAttributes::empty()).await?.handle;
        let mut meter = Meter::new(self.call, self.sftp.raw.fstat(&handle).await?.attrs.size);
        let reads = stream::iter(0..).map(|index| self.sftp.read_chunk(&handle, index * CHUNK));
        let mut chunks = reads.buffered(CHUNKS_IN_FLIGHT);
        let mut written = 0;
        while let Some(chunk) = chunks.try_next().await? {
            let length = chunk.len() as u64;
            redactor.push(&chunk);
            meter.advance(length);
            if meter.done.is_multiple_of(BYTES_PER_SEARCH) {
                written = self.write(written, redactor.release()).await?;
            }
            self.call.traffic.add_received(length as usize);
            if length < CHUNK {
                break;
            }
        }
        self.write(written, redactor.finish()).await
    }

    /// Returns the offset after the written bytes.
    async fn write(&self, offset: u64, clean: RedactedBytes) -> Result<u64> {
        let end = offset + clean.size() as u64;
        self.local.write_at(offset, clean.into_bytes()).await?;
        Ok(end)
    }

    async fn upload(&self, unfinished: &mut Unfinished) -> Result<u64> {
        let raw = &self.sftp.raw;
        let (directory, _) = self.remote.rsplit_once('/').unwrap_or_default();
        let temporary = format!("{directory}/.mcp-warden-{}", random_name());
        let existing = raw.stat(&self.remote).await.ok().map(|found| found.attrs);
        let mode = existing.as_ref().and_then(|file| file.permissions).unwrap_or(self.local.metadata.mode()) & 0o777;
        let with_mode = FileAttributes { permissions: Some(mode), ..FileAttributes::empty() };
        unfinished.0 = Some(RemoteTemporary { sftp: self.sftp.clone(), path: temporary.clone() });
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
        let handle = raw.open(&temporary, flags, with_mode.clone()).await?.handle;

        let size = self.local.metadata.len();
        let mut meter = Meter::new(self.call, Some(size));
        let writes = stream::iter((0..size).step_by(CHUNK as usize)).map(|offset| self.upload_chunk(&handle, offset));
        let mut written = writes.buffered(CHUNKS_IN_FLIGHT);
        while let Some(length) = written.try_next().await? {
            meter.advance(length);
            self.call.traffic.add_sent(length as usize);
        }

        if let Some(FileAttributes { uid, gid, .. }) = existing {
            // Only root may give a file away.
            let _ = raw.fsetstat(&handle, FileAttributes { uid, gid, ..FileAttributes::empty() }).await;
            // The server's umask must not change the mode of a file that is replaced.
            raw.fsetstat(&handle, with_mode).await?;
            raw.close(&handle).await?;
            self.sftp.replace(&temporary, &self.remote).await?;
        } else {
            raw.close(&handle).await?;
            raw.rename(&temporary, &self.remote).await?;
        }
        unfinished.0 = None;
        Ok(size)
    }

    async fn upload_chunk(&self, handle: &str, offset: u64) -> Result<u64> {
        let length = CHUNK.min(self.local.metadata.len() - offset);
        let chunk = self.local.read_at(offset, length).await?;
        self.sftp.raw.write(handle, offset, chunk).await?;
        Ok(length)
    }
}

impl RemoteTemporary {
    async fn remove(self) {
        let _ = tokio::time::timeout(PROBE_TIME_LIMIT, self.sftp.raw.remove(self.path)).await;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(temporary) = self.0.take() {
            tokio::spawn(temporary.remove());
        }
    }
}
