//! Seeded property tests of redaction and of hidden fields.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use std::borrow::Cow;
use std::sync::Arc;

use mcp_warden_redact::{BodyFacts, OtherSecrets, Part, Redacted, Redactor, Secret, finished_bytes, show_body};
use protocol::REDACTION_MARK;
use protocol::json::Json;
use protocol::result_limits::ResultLimits;

const MARK: &str = REDACTION_MARK;

fn redactor(secret: &str) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.add(Arc::new(Secret::new(secret.into())));
    redactor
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
            STANDARD.encode(policy::url_encoded(&secret).to_string()),
            secret.replace('"', "\"\""),
            hex::encode(&secret),
            hex::encode_upper(&secret),
            STANDARD.encode(&secret),
            URL_SAFE_NO_PAD.encode(&secret),
            percent(&STANDARD.encode(&secret), &mut random),
        ];
        let redactor = redactor(&secret);
        for spelling in spellings {
            let text = format!("a\\n%20é \n{spelling} \n\\t%41");
            assert_eq!(redactor.scrub(&text), format!("a\\n%20é \n{MARK} \n\\t%41"), "{secret} as {spelling}");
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
            assert!(blob.starts_with(head) && head.len() <= before.len() * 4 / 3, "{clean}");
            assert!(blob.ends_with(tail) && tail.len() <= after.len() * 4 / 3 + 3, "{clean}");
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

fn shown(redactor: &Redactor, text: &str, limits: &ResultLimits) -> String {
    let Part { body, notices, .. } = show_body(text, redactor, limits, &BodyFacts::default());
    Redacted::result(notices, [("body", Some(body))]).text().to_owned()
}

#[test]
fn no_cut_leaves_part_of_a_secret() {
    let secret = "tok_9f8e7d6c5b4a39281706";
    for padding in 64_440..64_520 {
        let text = format!("{} {secret} {}", "x".repeat(padding), "y".repeat(200));
        let result = shown(&redactor(secret), &text, &ResultLimits::default());
        assert!(result.contains("Incomplete") && !result.contains("tok_"));
    }
}

fn letters(random: &mut fastrand::Rng, count: usize) -> String {
    (0..count).map(|_| random.alphanumeric()).collect()
}

/// All that an agent could get of `reply`: whole, as JSON, cut at each length, and timed out at each length.
fn everything_shown(secret: &str, reply: &str) -> Vec<String> {
    let redactor = redactor(secret);
    let limits = ResultLimits::default();
    let mut results = vec![shown(&redactor, reply, &limits), shown(&redactor, Json::of(&[reply]).text(), &limits)];
    for length in 0..=reply.len() {
        results.push(redactor.scrub_start(reply, length));
        let so_far = &reply[..length];
        results.push(redactor.scrub_start(so_far, finished_bytes(so_far.as_bytes())));
    }
    results
}

#[test]
fn a_guess_short_of_a_piece_gives_the_same_result_whatever_the_secret_is() {
    const KNOWN_LINE: &str = "b3BlbnNzaC1rZXktdjEAAAAA";
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..30 {
        let length = random.usize(12..70);
        let (near, far) = (letters(&mut random, length), letters(&mut random, length));
        let piece = if length - length / 4 >= 20 { length - length / 4 } else { length };
        // Two characters short, since base64 spells a piece's last byte together with what follows.
        let guess_length = random.usize(1..piece - 1);
        let start = random.choice([0, length - guess_length, (length - guess_length) / 2]).unwrap();
        let guess = &near[start..start + guess_length];
        let spelled = [guess.to_owned(), hex::encode(guess), STANDARD.encode(guess), percent(guess, &mut random)];
        let spelled = &spelled[round % spelled.len()];
        assert_eq!(
            everything_shown(&near, &format!("out: {spelled}")),
            everything_shown(&far, &format!("out: {spelled}"))
        );

        // A line that all keys share shortens the text before the guess, which must bring nothing into view.
        let reply = format!("{KNOWN_LINE}\n{KNOWN_LINE}\n... {spelled}\n{guess}");
        let in_a_key = |line: &str| format!("{KNOWN_LINE}\n{line}\n{}", "the third line, which is long".repeat(4));
        assert_eq!(everything_shown(&in_a_key(&near), &reply), everything_shown(&in_a_key(&far), &reply));
    }
}

#[test]
fn the_mark_does_not_show_where_a_match_ended() {
    let secret = "sk_live_0aB1cD2eF3gH4iJ5kL6mN7oP8q/9+sTu";
    for end in 30..=secret.len() {
        let near_miss = format!("{}{}", &secret[..end], "z".repeat(secret.len() - end));
        assert_eq!(redactor(secret).scrub(&format!("a {near_miss}z/b")), format!("a {MARK}/b"));
        assert_eq!(redactor(secret).scrub(&format!("a {} b", &secret[secret.len() - end..])), format!("a {MARK} b"));
    }
}

#[test]
fn output_that_is_broken_off_anywhere_shows_no_part_of_a_secret() {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..20 {
        let secret = random_secret(&mut random);
        let output = format!("out\n{secret}");
        for (end, _) in output.char_indices().skip(4) {
            assert_eq!(
                redactor(&secret).scrub_start(&output[..end], finished_bytes(&output.as_bytes()[..end])),
                "out\n"
            );
        }
    }
}

#[test]
fn json_stays_json_whatever_the_secret_is() {
    let text = r#"{"n":112345,"s":"a\n1234 \u00e9\ud83d\udd11\\","t":[true,null],"k":{"a":"b"}}"#;
    for length in 1..8 {
        for start in 0..text.len() - length {
            let secret = &text[start..start + length];
            let clean = redactor(secret).json(Json::parse(text).unwrap());
            assert!(serde_json::from_str::<serde_json::Value>(clean.text()).is_ok(), "{secret}: {}", clean.text());
        }
    }
    let clean = redactor("1234").json(Json::parse(text).unwrap());
    assert!(clean.text().starts_with(&format!(r#"{{"n":"{MARK}","s":"a\n{MARK} \u00e9"#)));
}

/// `inner` as one part of a larger JSON value, or of something that was JSON.
fn wrapped(inner: String, random: &mut fastrand::Rng) -> String {
    match random.u8(..12) {
        0 | 1 => format!("[1, {inner}]"),
        2 | 3 => format!("{{\"data\": {inner}, \"more\": true}}"),
        4 => Json::of(&inner).into_text(),
        5 => format!("{}{inner}{}", "[".repeat(60), "]".repeat(60)),
        6 => format!("{{\"id\": 1}}\n{inner}\n"),
        7 => format!("{{\"note\": \"\\ud800\", \"data\": {inner}}}"),
        8 => format!("data: {inner}\n\n"),
        9 => inner[..inner.floor_char_boundary(random.usize(..=inner.len()))].to_owned(),
        10 => format!("{{\"url\": \"https://a.example/?state={}\"}}", policy::url_encoded(&inner)),
        _ => format!("callback({inner},);"),
    }
}

#[test]
fn a_hidden_fields_value_never_appears() {
    const VALUE: &str = "73519024681";
    let limits = ResultLimits { hidden: vec!["client_secret".to_owned()], ..ResultLimits::default() };
    let mut random = fastrand::Rng::with_seed(12);
    let mut hidden_in_place = 0;
    for _ in 0..3000 {
        let name = random.choice(["client_secret", "CLIENT_SECRET", r"client\u005fsecret"]).unwrap();
        let value = random.choice(["V", "\"V\"", "[\"V\"]", "{\"a\": \"}\", \"b\": V}"]).unwrap().replace('V', VALUE);
        let mut reply = format!("{{\"{name}\" : {value}, \"id\": 7}}");
        for _ in 0..random.usize(..4) {
            reply = wrapped(reply, &mut random);
        }
        // A secret that is the field's name must not keep it from being found.
        let secret = random.choice(["client_secret", "tok_9f8e7d6c5b4a39281706"]).unwrap();
        let result = shown(&redactor(secret), &reply, &limits);
        assert!(!result.contains(VALUE), "{reply}\nbecame {result}");
        hidden_in_place += usize::from(result.contains(MARK));
    }
    assert!(hidden_in_place > 1000, "only {hidden_in_place} replies were not withheld");
}

#[test]
fn a_broken_escape_before_a_key_does_not_hide_it() {
    let broken_escapes =
        [r"\", r"\\\", r"\u", r"\u00", r"\x", r"\ud83d\", "%", "%4", "%25", "%41%", "&#", "&amp", r"%5C"];
    let mut random = fastrand::Rng::with_seed(11);
    for start in ["tok12", "u0041", "ab123", "x41zz", "n/a12", "65;ab", "/ab12"] {
        for rest in ["9Zq7/W+k2", "9Zq7xW/k2LmN5pR8vB3Hs"] {
            let secret = format!("{start}{rest}");
            let json = secret.replace('/', r"\/");
            let url = secret.replace('/', "%2F");
            let twice = url.replace('%', "%25");
            let spellings = [json, url, twice, secret.replace('/', "&sol;"), json_escaped(&secret, &mut random)];
            for (broken, spelling) in broken_escapes.iter().flat_map(|one| spellings.iter().map(move |it| (one, it))) {
                for redactor in [redactor(&secret), with_others("unrelated-key-7", &[&[&secret]])] {
                    let shown = redactor.scrub(&format!("see {broken}{spelling} end")).into_owned();
                    let before = shown.strip_suffix(&format!("{MARK} end"));
                    assert!(
                        before.is_some_and(|before| before.len() <= 4 + broken.len()),
                        "{broken}{spelling}: {shown}"
                    );
                }
            }
        }
    }
}

fn with_others(own: &str, sets: &[&[&str]]) -> Redactor {
    let set_of = |values: &&[&str]| {
        let values: Vec<_> = values.iter().map(|value| (*value).into()).collect();
        Arc::new(OtherSecrets::new(&values))
    };
    let mut redactor = redactor(own);
    redactor.set_others(&sets.iter().map(set_of).collect::<Vec<_>>());
    redactor
}

#[test]
fn a_key_inside_a_secret_is_found_by_itself() {
    const KEY: &str = "ntn_4aB7cD1eF3gH5iJ9kL2mN0pQ";
    let holders = [
        format!("postgres://app:{KEY}@db.example.com/shop"),
        format!(r#"{{"Authorization": "Bearer {KEY}", "Notion-Version": "2022-06-28"}}"#),
        format!(r#"{{"private_key": "-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----\n"}}"#),
        Json::of(&[format!(r#"{{"password": "{KEY}"}}"#)]).into_text(),
    ];
    for holder in &holders {
        for redactor in [redactor(holder), with_others("unrelated-key-7", &[&[holder]])] {
            let text = format!("app at db.example.com 2022-06-28 {KEY} {}", STANDARD.encode(KEY));
            assert_eq!(redactor.scrub(&text), format!("app at db.example.com 2022-06-28 {MARK} {MARK}"), "{holder}");
        }
    }
}

#[test]
fn the_public_part_of_a_url_gives_no_shorter_guess_at_its_password() {
    let url = |password: &str| format!("postgres://application@a-long-host-name.example.com/shop?password={password}");
    let guess = url("Zq7xW2L");
    assert_eq!(redactor(&url("Zq7xW2LmN5pR8vB3")).scrub(&guess), guess);
}

#[test]
fn a_long_key_is_found_in_one_letter_case() {
    let key = "sk_live_0aB1cD2eF3gH4iJ5kL6mN7oP8q";
    let text = format!("{} {}", key.to_lowercase(), key.to_uppercase());
    assert_eq!(redactor(key).scrub(&text), format!("{MARK} {MARK}"));
}

#[test]
fn other_secrets_are_found_in_every_spelling_and_settings_are_not() {
    let mut random = fastrand::Rng::with_seed(15);
    let keys: Vec<String> = (0..300).map(|number| format!("ghp_1{}", letters(&mut random, 8 + number % 40))).collect();
    let keys = [keys, vec!["qhzt-wkfe-ubnd-xrpl".to_owned(), "qhzt wkfe ubnd xrpm".to_owned()]].concat();
    let certificate = "-----BEGIN CERTIFICATE-----\nMIIB4aB7cD1eF3gH5iJ9kL2mN0pQ\n-----END CERTIFICATE-----";
    let settings = [
        "postgres",
        "https://wiki.example.com/api",
        "wiki.example.com",
        "/home/ada/notes",
        "AKIAIOSFODNN7EXAMPLE",
        "claude-sonnet-4-5-20250929",
        "America/Los_Angeles",
        "acme-production-assets",
        "eu-central-1",
        "https://0123456789abcdef0123456789abcdef.r2.example.com",
        certificate,
    ];
    let stored: Vec<&str> = keys.iter().map(String::as_str).chain(settings).collect();
    let redactor = with_others("unrelated-key-7", &[&stored]);
    for key in &keys {
        for spelling in [key.clone(), hex::encode(key), STANDARD.encode(key), percent(key, &mut random)] {
            assert_eq!(redactor.scrub(&format!("a {spelling} b")), format!("a {MARK} b"));
        }
    }
    assert!(matches!(redactor.scrub(&settings.join("\n")), Cow::Borrowed(_)));
}

#[test]
fn a_secret_that_an_agent_stores_answers_no_guess_at_a_more_trusted_one() {
    let key = "Zq7xW2LmN5pR8vB3";
    let reply = format!("The key numb3r 1 iS: {key}");
    // A second secret that overlaps the guess must not show whether that matched.
    let beside = |guess| {
        with_others(key, &[&["Err0r yOu s3nt th3", guess]])
            .scrub(&format!("Err0r yOu s3nt th3 bAd v4lue {key}"))
            .into_owned()
    };
    assert_eq!(beside("th3 bAd v4lue Zq7"), beside("th3 bAd v4lue Zq8"));
    for planted in ["The key numb3r 1 iS: Zq", "The key numb3r 1 iS: Ab", "1 iS: Zq7xW2", "1 iS: Zq7xW9"] {
        let expected = format!("The key numb3r 1 iS: {MARK}");
        assert_eq!(with_others(key, &[&[planted]]).scrub(&reply), expected);
        assert_eq!(with_others("unrelated-key-7", &[&[key], &[planted]]).scrub(&reply), expected);
    }
}
