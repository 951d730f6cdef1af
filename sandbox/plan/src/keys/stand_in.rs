//! Stand-ins: random text in the shape of a key, since programs check that shape before they use a key.
//!
//! A stand-in shows the key's kind, and its length where that is too long to help a guess.

use ring::rand::{SecureRandom, SystemRandom};

/// Any shorter key gets a stand-in of this length. Programs that need a key of a fixed length need a longer one.
const SHORTEST: usize = 16;
/// `{"alg":"none"}` and `{"sub":"stand-in"}`
const START_OF_A_JWT: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJzdGFuZC1pbiJ9.";

pub(super) fn for_key(key: &str) -> String {
    if key.starts_with("eyJ") && key.split('.').count() == 3 {
        return format!("{START_OF_A_JWT}{}", random(44));
    }
    if key.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
        return [8, 4, 4, 4, 12].map(random).join("-");
    }
    let start = detect::start_of_its_kind(key);
    let unpadded = key.trim_end_matches('=');
    let is_base64 = key.len() > SHORTEST && key.len().is_multiple_of(4) && key.len() - unpadded.len() <= 2;
    let padding = if is_base64 { &key[unpadded.len()..] } else { "" };
    let mut body = random((key.len() - start.len() - padding.len()).max(SHORTEST));
    if !padding.is_empty() {
        // Strict decoders want the unused bits to be zero.
        body.replace_range(body.len() - 1.., "A");
    }
    if matches!(start, "AKIA" | "ASIA") {
        body.make_ascii_uppercase();
    }
    format!("{start}{body}{padding}")
}

/// The inside of a private key's armour with nothing of the key left. Its line breaks stay, however they are written.
pub(super) fn for_private_key(inside: &str) -> String {
    let mut follows_backslash = false;
    let blank = |character: char| {
        let is_of_key = character.is_ascii_alphanumeric() || matches!(character, '+' | '/');
        let is_escaped = std::mem::replace(&mut follows_backslash, character == '\\');
        if is_of_key && !is_escaped { 'A' } else { character }
    };
    inside.chars().map(blank).collect()
}

/// Hexadecimal digits fit every alphabet that keys have, and need no quoting. The first is a letter, so that no format
/// reads them as a number.
fn random(length: usize) -> String {
    let mut bytes = vec![0; length.div_ceil(2)];
    SystemRandom::new().fill(&mut bytes).expect("the system gives random bytes");
    format!("f{}", &hex::encode(bytes)[1..length])
}
