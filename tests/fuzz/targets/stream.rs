//! Wherever a stream's chunks end, its secret does not pass, and a promised length holds.
#![no_main]

use redact::{Fill, Redactor, Secret, StreamRedactor};

const KEY: &str = "tok/9Zq+7xW=k2LmN5pR8vB3";
const SPELLINGS: [&str; 3] = [KEY, r"tok\/9Zq\u002b7xW=k2LmN5pR8vB3", "tok%2F9Zq%2B7xW%3Dk2LmN5pR8vB3"];

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8], &[u8])| {
    let (spelling, chunk_size, before, after) = input;
    let spelling = SPELLINGS[usize::from(spelling) % SPELLINGS.len()].as_bytes();
    let text = [before, spelling, after].concat();
    let mut redactor = Redactor::default();
    redactor.add(Secret::new(KEY.into()).into());
    let mut stream = StreamRedactor::new(redactor, Fill::SameLength);
    let mut shown = Vec::new();
    for chunk in text.chunks(usize::from(chunk_size) + 1) {
        stream.push(chunk);
        shown.extend(stream.release().into_bytes());
    }
    shown.extend(stream.finish().into_bytes());
    assert_eq!(shown.len(), text.len());
    assert!(!shown.windows(spelling.len()).any(|part| part == spelling));
    let mut planted = shown[before.len()..][..spelling.len()].windows(4).zip(spelling.windows(4));
    assert!(planted.all(|(shown, sent)| shown != sent));
});
