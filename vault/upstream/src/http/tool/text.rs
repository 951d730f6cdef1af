//! A body that is held whole, from its bytes to what the agent sees.

use encoding_rs::{Encoding, UTF_8};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use protocol::result_limits::ResultLimits;
use redact::{BodyFacts, HiddenFields, Part, Redacted, Redactor, Shown, show_body};

use crate::http::body::{charset_in, text_of};

pub(super) fn show(head: &Parts, bytes: &[u8], redactor: &Redactor, limits: &ResultLimits, facts: &BodyFacts) -> Part {
    if bytes.is_empty() {
        return Shown::whole(Redacted::null()).into();
    }
    if head.status == StatusCode::PARTIAL_CONTENT && !limits.hidden.is_empty() {
        let notice = "The body is withheld: the preset's `hidden_fields` cannot be found in a part of a reply. \
                      Leave `Range` out.";
        return Shown::withheld(notice).into();
    }
    let content_type = text_of(&head.headers, CONTENT_TYPE);
    let labelled = Encoding::for_label(charset_in(&content_type).as_bytes()).unwrap_or(UTF_8);
    let (text, encoding, malformed) = labelled.decode(bytes);
    if is_binary(text.as_bytes()) || (malformed && !content_type.starts_with("text/")) {
        return binary(&format!("{} bytes of ", bytes.len()));
    }
    if decoding_would_disguise(bytes, encoding, redactor, HiddenFields(&limits.hidden)) {
        let notice = format!(
            "The body is withheld: it holds a secret or a hidden field that its charset, {}, would turn into other \
             characters. Ask for UTF-8.",
            encoding.name()
        );
        return Shown::withheld(notice).into();
    }
    show_body(&text, redactor, limits, facts)
}

/// Data is binary if over 1% of it is control characters that a terminal's output does not have. A log may have a few.
pub(super) fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().filter(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31)).count() * 100 > bytes.len()
}

/// `amount` is empty if it is not known.
pub(super) fn binary(amount: &str) -> Part {
    let notice = format!(
        "The body is not shown: it is {amount}binary data. A preset with `allow_files` can write it to a file, with `save_to`."
    );
    Shown::withheld(notice).into()
}

/// Under a wrong label, a secret is decoded into characters that we would not find and the agent could turn back.
fn decoding_would_disguise(
    bytes: &[u8],
    encoding: &'static Encoding,
    redactor: &Redactor,
    hidden: HiddenFields<'_>,
) -> bool {
    if encoding == UTF_8 {
        return false;
    }
    let keeps_ascii = encoding.is_single_byte();
    // Real UTF-16 has its NULs, and is decoded as it was meant.
    let stretches = || bytes.split(|byte| *byte == 0).filter(|stretch| stretch.len() > 1);
    let loses_a_secret = |stretch: &[u8]| {
        redactor.places_in(stretch).into_iter().any(|place| !keeps_ascii || !stretch[place].is_ascii())
    };
    let loses_a_name = |stretch: &[u8]| !keeps_ascii && hidden.is_named_in(&String::from_utf8_lossy(stretch));
    stretches().any(loses_a_secret) || stretches().any(loses_a_name)
}
