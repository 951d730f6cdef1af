//! What is said at the door: a request, an answer, and for a wrapped server its output.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const LARGEST_PIECE: usize = 1 << 16;
pub const OUTPUT_BYTES: usize = LARGEST_PIECE - 1;

/// The first byte of each piece of a wrapped server's output.
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
/// The exit code follows.
pub const ENDED: u8 = 3;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub token: String,
    pub wish: Wish,
}

#[derive(Serialize, Deserialize)]
pub enum Wish {
    Session,
    /// A session for one `status` or `lock`, which gets through when all others are taken.
    Question,
    Server(String),
}

/// Or why not.
pub type Answer = Result<(), String>;

pub fn send(stream: &TcpStream, message: &impl Serialize) -> Result<()> {
    send_piece(stream, &serde_json::to_vec(message)?)
}

pub fn receive<T: DeserializeOwned>(stream: &TcpStream) -> Result<T> {
    Ok(serde_json::from_slice(&receive_piece(stream)?)?)
}

pub fn send_piece(mut stream: &TcpStream, piece: &[u8]) -> Result<()> {
    Ok(stream.write_all(&[&u32::try_from(piece.len())?.to_be_bytes(), piece].concat())?)
}

/// It reads no byte beyond the piece, since another protocol follows on the same stream.
pub fn receive_piece(mut stream: &TcpStream) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = usize::try_from(u32::from_be_bytes(length))?;
    ensure!(length <= LARGEST_PIECE, "a message at the door is too long");
    let mut piece = vec![0; length];
    stream.read_exact(&mut piece)?;
    Ok(piece)
}

/// Until either side ends. `io::copy` would splice, which holds a pipe locked for as long as it waits.
pub fn pass_on(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; LARGEST_PIECE];
    loop {
        match from.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(length @ 1..) if to.write_all(&buffer[..length]).is_ok() => {}
            _ => return,
        }
    }
}
