//! Where a placeholder counts, and what is left of the target without it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::support::{PLACEHOLDER, head, preset};
use crate::placeholder::{presets_picked_by, target_for};

fn is_picked(line: &str, headers: &[(&str, &str)]) -> bool {
    !presets_picked_by(&head(line, headers), vec![&preset()]).is_empty()
}

#[test]
fn a_placeholder_counts_in_the_headers_in_which_programs_put_a_key() {
    let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair.replace("KEY", PLACEHOLDER)));
    for (name, value, counts) in [
        ("Authorization", "Bearer KEY", true),
        ("Authorization", "token KEY", true),
        ("authorization", &basic("KEY:"), true),
        ("Authorization", &basic("me:KEY"), true),
        ("X-Api-Key", "KEY", true),
        ("X-Own", "KEY", true),
        ("Authorization", "Bearer another", false),
        ("X-Note", "KEY", false),
        ("Cookie", "key=KEY", false),
    ] {
        assert_eq!(is_picked("GET /v1/ok", &[(name, value)]), counts, "{name}: {value}");
    }
}

#[test]
fn a_placeholder_counts_and_is_dropped_only_at_the_keys_own_place_in_the_url() {
    for (target, left) in [
        ("/v1/ok?k=KEY&a=1", "/ok?a=1"),
        ("/v1/ok?%6B=KEY", "/ok"),
        ("/v1/botKEY/ok?a=1", "/ok?a=1"),
        ("/v1/bot123%3APlaceholder/ok", "/ok"),
        ("/v1/botKEY", "/"),
    ] {
        let line = format!("GET {target}");
        assert!(is_picked(&line, &[]), "{target}");
        assert_eq!(target_for(&head(&line, &[]), &preset()).unwrap(), left);
    }
    for below in ["/ok?key=KEY", "/ok?k=another", "/botKEYx/ok", "/file/botKEY/ok", "/ok/KEY"] {
        let line = format!("GET /v1{below}");
        assert!(!is_picked(&line, &[]), "{below}");
        assert_eq!(target_for(&head(&line, &[]), &preset()).unwrap(), below.replace("KEY", PLACEHOLDER));
    }
}

#[test]
fn a_path_outside_the_base_url_has_no_target() {
    for path in ["/ok", "/v1ok", "//v1/ok", "/V1/ok", "/botKEY/ok"] {
        assert_eq!(target_for(&head(&format!("GET {path}"), &[]), &preset()), None, "{path}");
    }
}
