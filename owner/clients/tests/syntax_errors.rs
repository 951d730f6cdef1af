//! An error in a client's file names the line and a stray character, and never quotes the file.

use mcp_warden_clients::document::Format::{Dotenv, Json, Toml, Yaml};
use mcp_warden_clients::document::{Format, parse};

const TOKEN: &str = concat!("ghp_", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");

/// `TOKEN` in the text stands for a key.
#[track_caller]
fn error_of(text: &str, format: Format) -> String {
    let error = format!("{:#}", parse(&text.replace("TOKEN", TOKEN), format).expect_err(text));
    assert!(!error.contains(&TOKEN[4..12]), "{error}");
    error
}

#[test]
fn a_broken_file_is_an_error() {
    for (format, text) in
        [(Json, "{\"mcpServers\": TOKEN"), (Toml, "a = TOKEN"), (Dotenv, "A=\"TOKEN\nB=1\n"), (Yaml, "a: [")]
    {
        assert!(error_of(text, format).contains("line 1"), "{text}");
    }
}

#[test]
fn a_stray_character_in_toml_is_named() {
    for (line, cause) in [
        ("b =\u{a0}\"TOKEN\"", "no-break space (U+00A0). Replace it with a plain space"),
        ("\u{a0}\u{a0}b = \"TOKEN\"", "no-break space"),
        ("b = \"TOKEN\"\u{200b}", "zero-width character (U+200B). Delete it"),
        ("b = \u{201c}TOKEN\u{201d}", "typographic quote (U+201C)"),
        ("b = \"TOKEN\u{201d}", "typographic quote (U+201D)"),
        ("b = \"TOKEN\"\rc = 1", "carriage return"),
    ] {
        let error = error_of(&format!("a = 1\r\n{line}\r\n"), Toml);
        assert!(error.contains(&format!("line 2 is not valid TOML: it has a {cause}")), "{error}");
    }
}

#[test]
fn a_stray_character_in_another_format_is_named() {
    for (format, text, cause) in [
        (Json, "{\n\"a\": \u{201c}TOKEN\u{201d}}", "typographic quote"),
        (Json, "{\n\"a\":\u{200b} \"TOKEN\"}", "zero-width"),
        (Yaml, "a: 1\nb: \"TOKEN\"\u{a0}\n", "no-break space"),
        (Yaml, "mcpServers:\n\u{a0}\u{a0}- env: {T: TOKEN}\n", "no-break space"),
        (Dotenv, "A=1\nB\u{200b}=TOKEN\n", "zero-width"),
        (Dotenv, "A=1\nB=\"TOKEN\u{201d}\n", "typographic quote"),
    ] {
        let error = error_of(text, format);
        assert!(error.contains("line 2 is not") && error.contains(&format!("it has a {cause}")), "{error}");
    }
}
