//! A value as the keychain gets it: one line, with no backslash.
//!
//! A GNOME keyring with no password is a text file. The daemon writes values into it unescaped and reads them back as
//! escaped, so a line break ruins the whole keyring for every application, and a backslash changes the value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::SecretString;
use zeroize::Zeroizing;

const MARKER: &str = "mcp-warden-base64";

/// Whether such a keyring keeps the text as it is.
pub(super) fn is_harmless(text: &str) -> bool {
    text.trim() == text && !text.contains(|character: char| character == '\\' || character.is_control())
}

/// A harmless value is stored as it is, so that other tools can read it.
pub(super) fn encode(name: &str, value: &str) -> Zeroizing<String> {
    if is_harmless(value) && !value.starts_with(MARKER) {
        return Zeroizing::new(value.to_owned());
    }
    let encoded = Zeroizing::new(STANDARD.encode(value));
    Zeroizing::new([MARKER, &checksum(name, &encoded), &encoded].join(":"))
}

/// Whatever lacks the checksum is a value as it was given, even if it starts with the marker.
pub(super) fn decode(name: &str, stored: &str) -> SecretString {
    decode_marked(name, stored).unwrap_or_else(|| stored.into())
}

fn decode_marked(name: &str, stored: &str) -> Option<SecretString> {
    let (sum, encoded) = stored.strip_prefix(MARKER)?.strip_prefix(':')?.split_once(':')?;
    if sum != checksum(name, encoded) {
        return None;
    }
    let bytes = Zeroizing::new(STANDARD.decode(encoded).ok()?);
    Some(std::str::from_utf8(&bytes).ok()?.into())
}

fn checksum(name: &str, encoded: &str) -> String {
    hex::encode(&crate::crypto::digest(&[MARKER.as_bytes(), name.as_bytes(), encoded.as_bytes()])[..16])
}
