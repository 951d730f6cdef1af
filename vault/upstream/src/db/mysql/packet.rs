//! The packets of MySQL's protocol, for the few exchanges that sqlx does not offer.

use anyhow::{Result, ensure};
use protocol::failure::Failure;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::tls;

/// A packet of this length is continued in the next, which none of ours needs.
const LONGEST: usize = 0xff_ffff;
pub const OK: u8 = 0x00;
pub const ERROR: u8 = 0xff;

pub struct Packet {
    /// Counts the packets of one exchange, in both directions.
    pub sequence: u8,
    pub payload: Vec<u8>,
}

impl Packet {
    /// Reads no byte past the packet, so that nothing which came before TLS is taken for a later reply.
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let [low, middle, high, sequence] = stream.read_u32().await.map_err(stream_failed)?.to_be_bytes();
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        ensure!((1..LONGEST).contains(&length), "the server does not speak MySQL's protocol");
        let mut payload = vec![0; length];
        stream.read_exact(&mut payload).await.map_err(stream_failed)?;
        Ok(Self { sequence, payload })
    }

    pub async fn write(&self, stream: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        ensure!(self.payload.len() < LONGEST, "the statement is too long");
        let [low, middle, high, _] = (self.payload.len() as u32).to_le_bytes();
        stream.write_all(&[&[low, middle, high, self.sequence], self.payload.as_slice()].concat()).await?;
        Ok(stream.flush().await?)
    }

    /// The payload's first byte, which says what kind of packet this is.
    pub fn kind(&self) -> u8 {
        self.payload[0]
    }
}

/// Under TLS 1.3, a server's demand for a client certificate fails the first read, and not the handshake.
fn stream_failed(error: std::io::Error) -> Failure {
    tls::connection_failure(error.to_string(), &error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_packet_is_read_as_it_was_written_and_no_further() {
        let mut bytes = Vec::new();
        Packet { sequence: 3, payload: vec![ERROR; 258] }.write(&mut bytes).await.unwrap();
        assert_eq!(bytes[..4], [2, 1, 0, 3]);
        bytes.extend(b"next");
        let mut unread = bytes.as_slice();
        let packet = Packet::read(&mut unread).await.unwrap();
        assert_eq!((packet.sequence, packet.payload, unread), (3, vec![ERROR; 258], &b"next"[..]));
    }

    #[tokio::test]
    async fn a_packet_that_is_empty_continued_or_cut_is_an_error() {
        for mut bytes in [&[0, 0, 0, 0][..], &[0xff, 0xff, 0xff, 0, 1], &[2, 0, 0, 0, 1], &[1, 0]] {
            assert!(Packet::read(&mut bytes).await.is_err());
        }
    }
}
