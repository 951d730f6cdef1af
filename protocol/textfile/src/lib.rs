//! The one place where the bytes of a file or of standard input become text. The bytes are UTF-8, or the UTF-16 that a
//! byte order mark (BOM) names. No encoding is guessed.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use zeroize::Zeroizing;

const LARGEST_FILE: u64 = 64 << 20;
const BOM: &str = "\u{feff}";

/// Text without its BOM. The text may be a secret, so it is wiped unless the caller takes it.
pub struct Decoded {
    text: Zeroizing<String>,
    is_malformed: bool,
}

pub fn decode(bytes: &[u8]) -> Decoded {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    Decoded { text: Zeroizing::new(text.into_owned()), is_malformed }
}

impl Decoded {
    /// `None` if any bytes were malformed.
    pub fn strict(self) -> Option<String> {
        if self.is_malformed { None } else { Some(self.lossy()) }
    }

    /// Has U+FFFD in the place of malformed bytes.
    pub fn lossy(mut self) -> String {
        std::mem::take(&mut self.text)
    }
}

/// Encodes `text` as `original` was encoded, with a BOM if `original` had one.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let utf16 = BOM.encode_utf16().chain(text.encode_utf16());
    match Encoding::for_bom(original) {
        Some((encoding, _)) if encoding == UTF_16LE => utf16.flat_map(u16::to_le_bytes).collect(),
        Some((encoding, _)) if encoding == UTF_16BE => utf16.flat_map(u16::to_be_bytes).collect(),
        Some(_) => [BOM, text].concat().into_bytes(),
        None => text.as_bytes().to_vec(),
    }
}

/// The text of a file. `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let read_strictly = || {
        let Some(bytes) = read_bytes(path)? else { return Ok(None) };
        decode(&bytes).strict().map(Some).context("it is not UTF-8 text. Save it as UTF-8")
    };
    read_strictly().with_context(|| format!("cannot read {}", path.display()))
}

/// For a search, in which one malformed byte must not hide the rest. `None` if the file cannot be read.
pub fn read_lossy(path: &Path) -> Option<String> {
    Some(decode(&read_bytes(path).ok()??).lossy())
}

/// Looks at the file before opening it, since opening a named pipe would wait for a writer.
fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(metadata.is_file() && metadata.len() <= LARGEST_FILE, "it is not a file of at most 64 MiB");
    Ok(Some(fs::read(path)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_saved_form_gives_the_same_text_and_is_written_back_as_it_was() {
        let forms: [&[u8]; 4] =
            [b"\xc3\xa9\r\n", b"\xef\xbb\xbf\xc3\xa9\r\n", b"\xff\xfe\xe9\0\r\0\n\0", b"\xfe\xff\0\xe9\0\r\0\n"];
        for bytes in forms {
            assert_eq!(decode(bytes).strict().as_deref(), Some("é\r\n"));
            assert_eq!(encode_like(bytes, "é\r\n"), bytes);
        }
    }

    #[test]
    fn no_other_encoding_is_guessed() {
        assert_eq!(decode(b"caf\xe9").strict(), None);
        assert_eq!(decode(b"caf\xe9").lossy(), "caf\u{fffd}");
        assert_eq!(decode(b"\xff\xfea").strict(), None);
    }
}
