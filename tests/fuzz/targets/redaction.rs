//! Whatever stands around a secret, one found place covers it.
#![no_main]

use redact::{Redactor, Secret};

const KEY: &str = "tok/9Zq+7é\"xW=k2";
const SPELLINGS: [&str; 3] = [KEY, r#"tok\/9Zq+7\u00e9\"xW=k2"#, "tok%2F9Zq%2B7%C3%A9%22xW%3Dk2"];

libfuzzer_sys::fuzz_target!(|input: (&str, &str, u8)| {
    let (before, after, spelling) = (input.0, input.1, SPELLINGS[usize::from(input.2) % SPELLINGS.len()]);
    let text = format!("{before}{spelling}{after}");
    let mut redactor = Redactor::default();
    redactor.add(Secret::new(KEY.into()).into());
    let places = redactor.places_in(text.as_bytes());
    assert!(places.windows(2).all(|pair| pair[0].end <= pair[1].start));
    assert!(places.iter().all(|place| place.start < place.end && place.end <= text.len()));
    assert!(places.iter().any(|place| place.start <= before.len() && place.end >= text.len() - after.len()));
});
