//! Sending a body that was read whole. What a program is slow to take waits on disk, and so holds no other reply's memory.

use std::time::Duration;

use anyhow::Result;
use protocol::limits::CHUNK_BYTES;
use redact::{Fill, RedactedBytes, StreamRedactor};
use tokio::time::{Instant, timeout_at};

use crate::call::Call;
use crate::local_file::{LocalFile, UntrustedFile};
use crate::program::Program;
use crate::reply_memory::Share;

const PATIENCE: Duration = Duration::from_millis(250);

/// `share` is the memory that `body` takes.
pub(super) async fn send(call: &Call<'_>, program: &dyn Program, body: RedactedBytes, share: Share<'_>) -> Result<()> {
    if body.size() <= CHUNK_BYTES {
        drop(share);
        return program.send_bytes(body).await;
    }
    let end_of_patience = Instant::now() + PATIENCE;
    for offset in (0..body.size()).step_by(CHUNK_BYTES) {
        let end = body.size().min(offset + CHUNK_BYTES);
        let mut sending = program.send_bytes(body.part(offset..end));
        if let Ok(sent) = timeout_at(end_of_patience, &mut sending).await {
            sent?;
            continue;
        }
        let rest = body.part(end..body.size());
        drop(body);
        let Ok(file) = write_to_disk(call, rest.as_bytes()).await else {
            // On a full disk the reply is still whole, and others wait for it.
            sending.await?;
            return program.send_bytes(rest).await;
        };
        let length = rest.size();
        drop((rest, share));
        sending.await?;
        return send_from_disk(call, program, &file, length).await;
    }
    Ok(())
}

/// The file has no name, and holds only what has been redacted.
async fn write_to_disk(call: &Call<'_>, bytes: &[u8]) -> Result<LocalFile> {
    let file = UntrustedFile::new(tempfile::tempfile_in(call.scratch_directory)?.into()).into_regular().await?;
    for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
        file.write_at((index * CHUNK_BYTES) as u64, chunk.to_vec()).await?;
    }
    Ok(file)
}

async fn send_from_disk(call: &Call<'_>, program: &dyn Program, file: &LocalFile, length: usize) -> Result<()> {
    // Only a redactor makes bytes that a program may get, so they are searched once more.
    let mut redactor = StreamRedactor::new(call.secrets.redactor(), Fill::SameLength);
    for offset in (0..length).step_by(CHUNK_BYTES) {
        redactor.push(&file.read_at(offset as u64, CHUNK_BYTES.min(length - offset) as u64).await?);
        program.send_bytes(redactor.release()).await?;
    }
    program.send_bytes(redactor.finish()).await
}
