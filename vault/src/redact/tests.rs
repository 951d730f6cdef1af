use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::*;

const MARK: &str = REDACTION_MARK;

fn redactor(secret: &str) -> Redactor {
    Redactor(vec![Arc::new(Secret::new(secret.into()))])
}

fn random_secret(random: &mut fastrand::Rng) -> String {
    let alphabet: Vec<char> = "abcXYZ0189-_+/=%&\"\\<é🔑 ".chars().collect();
    let middle: String = (0..random.usize(10..40)).map(|_| *random.choice(&alphabet).unwrap()).collect();
    format!("k{middle}z")
}

fn percent(text: &str, random: &mut fastrand::Rng) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() && random.bool() {
        true => char::from(byte).to_string(),
        false if random.bool() => format!("%{byte:02x}"),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

fn json_escaped(text: &str, random: &mut fastrand::Rng) -> String {
    let escape = |character: char| match character {
        '"' | '\\' | '/' if random.bool() => format!("\\{character}"),
        _ if character.is_ascii_alphanumeric() && random.bool() => character.to_string(),
        _ => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    text.chars().map(escape).collect()
}

#[test]
fn every_spelling_becomes_exactly_the_mark() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let secret = random_secret(&mut random);
        let (json, url) = (json_escaped(&secret, &mut random), percent(&secret, &mut random));
        let spellings = [
            secret.clone(),
            json_escaped(&json, &mut random),
            json_escaped(&url, &mut random),
            percent(&json, &mut random),
            percent(&url, &mut random),
            json,
            url,
            secret.replace('&', "&amp;").replace('<', "&#x3C;").replace('"', "&#34;"),
            percent(&secret.replace('&', "&amp;").replace('/', "&sol;"), &mut random),
            secret.replace('&', "&amp;amp;").replace('/', "&amp;#x2F;"),
            STANDARD.encode(protocol::policy::url_encoded(&secret).to_string()),
            hex::encode(&secret),
            hex::encode_upper(&secret),
            STANDARD.encode(&secret),
            URL_SAFE_NO_PAD.encode(&secret),
            percent(&STANDARD.encode(&secret), &mut random),
        ];
        let redactor = redactor(&secret);
        for spelling in spellings {
            let text = format!("a\\n%20é\n{spelling}\n\\t%41");
            assert_eq!(redactor.scrub(&text), format!("a\\n%20é\n{MARK}\n\\t%41"), "{secret} as {spelling}");
        }
    }
}

#[test]
fn base64_is_found_at_any_alignment_and_across_lines() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..300 {
        let secret = random_secret(&mut random);
        let mut noise = |length| -> Vec<u8> { (0..random.usize(length)).map(|_| random.u8(..)).collect() };
        let (before, after) = (noise(0..70), noise(0..70));
        let blob = STANDARD.encode([&before, secret.as_bytes(), &after].concat());
        let lines: Vec<_> = blob.as_bytes().chunks(60).map(String::from_utf8_lossy).collect();
        for separator in ["", "\n", "\r\n", "\\n"] {
            let clean = redactor(&secret).scrub(&lines.join(separator)).replace(separator, "");
            let (head, tail) = clean.split_once(MARK).unwrap();
            assert_eq!(head, &blob[..(before.len() * 4).div_ceil(3)]);
            assert!(tail.len() <= after.len() * 4 / 3 + 4 && blob.ends_with(tail), "{clean}");
        }
    }
}

#[test]
fn other_data_is_left_alone() {
    let text = r#"{"a":"tok_live_1 %zz \u12 \ud800 &#xffffff; &;","b":123456789012345678901234567890}"#;
    assert!(matches!(redactor("tok_live_123456").scrub(text), Cow::Borrowed(_)));
}

#[test]
fn each_line_of_a_private_key_is_a_secret() {
    let redactor =
        redactor("-----BEGIN KEY-----\nAAAAB3NzaC1yc2EAAAADAQAB\nb3BlbnNzaC1rZXktdjEAAAAA\n-----END KEY-----\n");
    assert_eq!(redactor.scrub("2: b3BlbnNzaC1rZXktdjEAAAAA"), format!("2: {MARK}"));
}

#[test]
fn no_cut_leaves_part_of_a_secret() {
    let secret = "tok_9f8e7d6c5b4a39281706";
    for padding in 64_440..64_520 {
        let body = redactor(secret).json_or_string(&format!("{}{secret}{}", "x".repeat(padding), "y".repeat(200)));
        let (kept, notice) = body.fit(&ResultLimits::default(), 0, "");
        assert!(notice.is_some() && !kept.0.text().contains("tok_"));
    }
}

#[test]
fn output_that_is_broken_off_anywhere_shows_no_telling_part_of_a_secret() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..20 {
        let secret = random_secret(&mut random);
        for spelling in [secret.clone(), hex::encode(&secret), STANDARD.encode(&secret)] {
            for (end, _) in spelling.char_indices().filter(|(end, _)| *end >= 4) {
                assert_eq!(
                    redactor(&secret).scrub_unfinished(&format!("out: {}", &spelling[..end])),
                    format!("out: {MARK}")
                );
            }
        }
    }
}
