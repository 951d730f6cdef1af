//! The same frames for code with no runtime. They may hold keys, so their buffers are wiped.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use protocol::frame::{self, Message};
use protocol::limits::CHUNK_BYTES;
use zeroize::Zeroizing;

pub fn send(stream: impl Write, message: &impl Message) -> Result<()> {
    send_with_chunk(stream, message, &[])
}

/// For a message that announces `chunk`.
pub fn send_with_chunk(mut stream: impl Write, message: &impl Message, chunk: &[u8]) -> Result<()> {
    let mut bytes = Zeroizing::new(frame::encode(message)?);
    bytes.extend_from_slice(chunk);
    Ok(stream.write_all(&bytes)?)
}

/// Reads no byte beyond the frame, since descriptors or another protocol may follow on the same stream.
pub fn receive<M: Message>(mut stream: impl Read) -> Result<M> {
    let mut header = [0; frame::HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let mut body = Zeroizing::new(vec![0; frame::body_length::<M>(header)?]);
    stream.read_exact(&mut body)?;
    Ok(frame::decode(&body)?)
}

/// The raw bytes that the latest message announced.
pub fn receive_chunk(mut stream: impl Read, length: usize) -> Result<Vec<u8>> {
    ensure!(length <= CHUNK_BYTES, "a chunk of {length} bytes is over the limit of {CHUNK_BYTES}");
    let mut chunk = vec![0; length];
    stream.read_exact(&mut chunk)?;
    Ok(chunk)
}
