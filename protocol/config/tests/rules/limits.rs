//! The size limits of a call. A refusal names the limit.

use protocol::operation::{Action, Operation};

use crate::support::{BELOW_OK, Checks, HTTP, assert_contains, get, preset};

#[test]
fn a_refusal_names_the_limit() {
    let api = preset(&[HTTP, BELOW_OK]);
    let with_pairs = |path: &str, count: usize| (0..count).fold(get(path), |call, n| call.query(&n.to_string(), ""));
    let growing_form = format!(r#"{{"{}": [{}1]}}"#, "k".repeat(5000), "1,".repeat(4999));
    for (call, limit) in [
        (get(&format!("/ok{}", "a".repeat(2046))), "2048"),
        (with_pairs("/ok", 65), "64"),
        (with_pairs(&format!("/ok?{}", "a&".repeat(33)), 32), "64"),
        (get("/ok").query("a", &"b".repeat(4096)), "4096"),
        (get("/ok").text(&"x".repeat((1 << 20) + 1)), "1048576"),
        (get("/ok").form(&growing_form), "1048576"),
    ] {
        assert_contains(&api.refusal(call.by_tool()), &format!("limit is {limit}"));
    }
    assert_contains(&api.refusal(get(&format!("/ok{}", "a".repeat(16 << 10))).by_program()), "limit is 16384");
}

#[test]
fn a_call_at_the_limit_passes() {
    let api = preset(&[HTTP, BELOW_OK]);
    api.assert_allows(get(&format!("/ok{}", "a".repeat(2045))));
    api.assert_allows(get(&format!("/ok?{}", "a&".repeat(64))));
}

#[test]
fn a_presets_name_has_a_limit() {
    let operation = Operation::Use { preset: "p".repeat(257), action: Action::Schema { table: String::new() } };
    assert_contains(&operation.check_size().unwrap_err(), "limit is 256");
}
