//! A stream is redacted wherever its chunks end, and what it holds back answers no guess.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_warden_redact::{Fill, Redactor, Secret, StreamRedactor};

const KEY: &str = "tok_T3st/9Zq+7xW=k2LmN5pR8vB4cD6";

fn stream_for(key: &str, fill: Fill) -> StreamRedactor {
    let mut redactor = Redactor::default();
    redactor.add(Arc::new(Secret::new(key.into())));
    StreamRedactor::new(redactor, fill)
}

fn streamed<'a>(key: &str, fill: Fill, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut stream = stream_for(key, fill);
    let mut shown = Vec::new();
    for chunk in chunks {
        stream.push(chunk);
        shown.extend(stream.release().into_bytes());
    }
    shown.extend(stream.finish().into_bytes());
    shown
}

#[test]
fn no_part_of_a_secret_gets_through_wherever_the_chunks_end() {
    let mut random = fastrand::Rng::with_seed(14);
    for key in [KEY, "pässwörd-Zq7xW2LmN5", "Zq7xW2LmN5"] {
        let encoded = STANDARD.encode(format!("0123456789ab{key}"));
        let spellings = [
            key.as_bytes().to_vec(),
            key.bytes().flat_map(|byte| format!("%{byte:02X}").into_bytes()).collect(),
            key.bytes().flat_map(|byte| [byte, 0]).collect(),
            format!("{}\r\n{}", &encoded[..24], &encoded[24..]).into_bytes(),
        ];
        for (spelling, round) in spellings.iter().flat_map(|spelling| (0..12).map(move |round| (spelling, round))) {
            let is_binary = round % 2 == 0;
            let mut filler = || -> Vec<u8> {
                (0..random.usize(..6000)).map(|_| if is_binary { random.u8(..) } else { b'.' }).collect()
            };
            let (before, after) = (filler(), filler());
            let body = [&before[..], b" ", spelling, b" ", &after].concat();
            let size =
                if round < 4 { before.len() + 1 + random.usize(1..spelling.len()) } else { random.usize(1..900) };

            let shown = streamed(key, Fill::SameLength, body.chunks(size));
            assert!(shown.len() == body.len() && shown.starts_with(&before) && shown.ends_with(&after));
            let in_its_place = &shown[before.len() + 1..][..spelling.len()];
            let is_kept = |part: &[u8]| spelling[spelling.len() - 10..].windows(4).any(|own| own == part);
            assert!(!in_its_place.windows(4).any(is_kept), "{key} as {spelling:?} in chunks of {size}");
        }
    }
}

#[test]
fn an_event_is_released_at_once_and_an_open_line_is_held_whatever_it_holds() {
    for guess in [&KEY[..15], "zzzzzzzzzzzzzzz"] {
        let mut stream = stream_for(KEY, Fill::Mark);
        stream.push(format!("data: {guess}{guess}\n\ndata: {guess}").as_bytes());
        assert_eq!(stream.release().into_bytes(), format!("data: {guess}{guess}\n\n").as_bytes());
        stream.push(&[b' '; 5000]);
        assert_eq!(stream.release().size(), 6 + 15 + 5000 - 4096);
    }
}

#[test]
fn json_stays_json() {
    let body = format!(r#"{{"a":"{}\"b"}}"#, &KEY[..26]);
    assert_eq!(streamed(KEY, Fill::Mark, [body.as_bytes()]), br#"{"a":"[redacted by mcp-warden]b"}"#);
}

#[test]
fn a_long_key_is_found_among_short_events_and_in_a_long_line() {
    let mut random = fastrand::Rng::with_seed(16);
    let key: String = (0..8000).map(|_| random.alphanumeric()).collect();
    let events = "data: 1\n\n".repeat(20_000);
    let mut stream = stream_for(&key, Fill::Mark);
    for events in events.as_bytes().chunks(9000) {
        stream.push(events);
        assert_eq!(stream.release().as_bytes(), events);
    }
    let dots = ".".repeat(300_000);
    let body = format!("{events}data: {key}\n\n{dots} {key} {dots}");
    let shown = streamed(&key, Fill::Mark, body.as_bytes().chunks(5000));
    assert!(shown == body.replace(&key, protocol::REDACTION_MARK).into_bytes());
}
