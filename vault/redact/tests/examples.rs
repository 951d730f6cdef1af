//! Tables of replies, and of what an agent gets to see of each.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_warden_redact::{BodyFacts, Redactor, Secret, show_body};
use protocol::REDACTION_MARK as MARK;
use protocol::result_limits::ResultLimits;

const KEY: &str = "tok_T3st/9Zq+7xW=k2LmN5pR8";

fn scrubbed(secret: &str, text: &str) -> String {
    let mut redactor = Redactor::default();
    redactor.add(Arc::new(Secret::new(secret.into())));
    redactor.scrub(text).into_owned()
}

/// The body as JSON, and the notices.
fn with_hidden(fields: &[&str], reply: &str) -> (String, String) {
    let limits =
        ResultLimits { hidden: fields.iter().map(|field| (*field).to_owned()).collect(), ..Default::default() };
    let part = show_body(reply, &Redactor::default(), &limits, &BodyFacts::default());
    (part.body.text().to_owned(), part.notices.join(" "))
}

#[test]
fn an_echo_is_redacted_in_every_encoding() {
    for echo in [
        KEY.to_owned(),
        "tok_T3st%2F9Zq%2B7xW%3Dk2LmN5pR8".to_owned(),
        KEY.replace('/', r"\/"),
        KEY.bytes().map(|byte| format!("\\u{byte:04x}")).collect(),
        hex::encode(KEY),
        hex::encode_upper(KEY),
        STANDARD.encode(KEY),
    ] {
        assert_eq!(scrubbed(KEY, &echo), MARK, "{echo}");
    }
    assert_eq!(scrubbed(KEY, &KEY[..19]), &KEY[..19]);
}

#[test]
fn a_near_echo_is_redacted() {
    let (long, quoted) = (concat!("sk_live_", "0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sTuV"), r#"pa"ss'word-Xy7"Q"#);
    for (secret, echo, expected) in [
        (long, format!("bad key {}****", &long[..long.len() - 4]), format!("bad key {MARK}")),
        (long, format!("...{} is bad", &long[4..]), format!("{MARK} is bad")),
        (long, long[..12].to_owned(), long[..12].to_owned()),
        (quoted, format!("\"{}\"", quoted.replace('"', "\"\"")), format!("\"{MARK}\"")),
        (quoted, format!("'{}'", quoted.replace('\'', "''")), format!("'{MARK}'")),
    ] {
        assert_eq!(scrubbed(secret, &echo), expected);
    }
}

#[test]
fn an_escaped_key_after_a_broken_escape_is_redacted() {
    for echo in ["%ab12Zq7%2FxW2Lm", r"\ab12Zq7\/xW2Lm", r"\u00ab12Zq7\/xW2Lm"] {
        assert!(scrubbed("ab12Zq7/xW2Lm", echo).ends_with(MARK), "{echo}");
    }
}

#[test]
fn a_hidden_field_is_hidden_or_else_the_body_is_withheld() {
    let too_deep = format!(r#"{}{{"client_secret":"pi_123"}}{}"#, "[".repeat(101), "]".repeat(101));
    for (reply, is_withheld) in [
        (r#"{"client_secret":"pi_123","note":"\ud800"}"#, true),
        (&too_deep, true),
        (r#"{"id":1,"client_secret":"pi_123""#, true),
        ("id,client_secret\n1,pi_123\n", true),
        ("{\"id\":1}\n{\"client_secret\":\"pi_123\"}\n", false),
        (r#"{"payload": "{\"Client_Secret\": \"pi_123\"}"}"#, false),
        (r#"{"url":"https://a.test/?payment_intent_client_secret=pi_123"}"#, false),
    ] {
        let (body, notices) = with_hidden(&["client_secret"], reply);
        assert!(!body.contains("pi_123") && !notices.contains("pi_123"), "{reply}");
        assert_eq!((body == "null", notices.contains("hidden_fields")), (is_withheld, is_withheld), "{reply}");
        assert_eq!(body.contains(MARK), !is_withheld, "{reply}");
    }
    assert_eq!(with_hidden(&["client_secret"], "Bad gateway").0, "\"Bad gateway\"");
}

#[test]
fn a_hidden_field_is_found_in_a_form_and_in_yaml_or_xml_inside_json() {
    let fields = ["token", "api key"];
    for reply in [
        "a=1&api+key=PRIVATE",
        r#"["token: PRIVATE"]"#,
        r#"["token = PRIVATE"]"#,
        r#"["<token>PRIVATE</token>"]"#,
        r#"["<token id='1'>PRIVATE</token>"]"#,
    ] {
        let (body, notices) = with_hidden(&fields, reply);
        assert!(!body.contains("PRIVATE") && !notices.contains("PRIVATE"), "{reply}");
    }
    let harmless = r#"["the token has expired"]"#;
    assert_eq!(with_hidden(&fields, harmless).0, harmless);
}
