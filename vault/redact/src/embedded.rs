//! A secret and the secrets inside it, at any depth.

use detect::secrets_in;
use zeroize::Zeroizing;

/// A secret, or one inside it.
pub(crate) struct Part {
    pub text: Zeroizing<String>,
    /// Then the rest of it is public.
    pub holds_others: bool,
}

/// `text` itself, and each secret inside it at any depth, once.
pub(crate) fn parts_of(text: &str) -> Vec<Part> {
    /// Real secrets nest a few levels at most. One that is made to nest without end must not stall every call.
    const MOST_TIMES_ITS_LENGTH: usize = 16;
    let mut parts = vec![Part { text: Zeroizing::new(text.to_owned()), holds_others: false }];
    let mut free_bytes = MOST_TIMES_ITS_LENGTH * text.len();
    let mut next = 0;
    while next < parts.len() {
        let inside = secrets_in(&parts[next].text);
        parts[next].holds_others = !inside.is_empty();
        for text in inside {
            if text.len() <= free_bytes && parts.iter().all(|part| part.text != text) {
                free_bytes -= text.len();
                parts.push(Part { text, holds_others: false });
            }
        }
        next += 1;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_nests_without_end_has_few_parts() {
        let text = "a_key=".repeat(2000) + "Zq0x81LmPw0";
        assert!(parts_of(&text).iter().map(|part| part.text.len()).sum::<usize>() <= 17 * text.len());
    }
}
