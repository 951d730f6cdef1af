//! A frame is a big-endian `u32` length and that many bytes of JSON.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const HEADER_BYTES: usize = 4;

/// A message type and the largest frame that may carry it.
pub trait Message: Serialize + DeserializeOwned {
    const MAX_BYTES: usize;
}

/// Says nothing of the frame's contents, which may hold a secret.
#[derive(Debug, PartialEq, Eq)]
pub enum BadFrame {
    TooLarge { bytes: usize, limit: usize },
    Malformed,
}

impl fmt::Display for BadFrame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { bytes, limit } => {
                write!(formatter, "a frame of {bytes} bytes is over the limit of {limit}")
            }
            Self::Malformed => formatter.write_str("a frame is not a known message"),
        }
    }
}

impl std::error::Error for BadFrame {}

pub fn encode<M: Message>(message: &M) -> Result<Vec<u8>, BadFrame> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, message).map_err(|_| BadFrame::Malformed)?;
    let length = within_cap::<M>(frame.len() - HEADER_BYTES)? as u32;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// The length of the body that follows `header`. Call it before allocating.
pub fn body_length<M: Message>(header: [u8; HEADER_BYTES]) -> Result<usize, BadFrame> {
    within_cap::<M>(u32::from_be_bytes(header) as usize)
}

pub fn decode<M: Message>(body: &[u8]) -> Result<M, BadFrame> {
    serde_json::from_slice(body).map_err(|_| BadFrame::Malformed)
}

fn within_cap<M: Message>(bytes: usize) -> Result<usize, BadFrame> {
    if bytes > M::MAX_BYTES {
        return Err(BadFrame::TooLarge { bytes, limit: M::MAX_BYTES });
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::ToVault;

    #[test]
    fn a_message_survives_the_round_trip() {
        let frame = encode(&ToVault::Cancel { id: 7 }).unwrap();
        let (header, body) = frame.split_first_chunk().unwrap();
        assert_eq!(body_length::<ToVault>(*header), Ok(body.len()));
        assert!(matches!(decode(body), Ok(ToVault::Cancel { id: 7 })));
    }

    #[test]
    fn a_huge_length_is_refused_from_the_header_alone() {
        assert!(matches!(body_length::<ToVault>([0xff; 4]), Err(BadFrame::TooLarge { .. })));
    }

    #[test]
    fn an_unknown_message_is_malformed() {
        assert_eq!(decode::<ToVault>(br#"{"ReadSecret":{"name":"x"}}"#).err(), Some(BadFrame::Malformed));
    }
}
