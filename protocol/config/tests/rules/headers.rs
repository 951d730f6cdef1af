//! Which headers an agent or a program may send. An agent has an allow-list, and a program loses only what is dangerous.

use crate::support::{BELOW_OK, Checks, HTTP, get, pairs, preset, problem, sent};

const OWN_HEADERS: &str = "auth = { type = 'header', name = 'X-Api-Key', prefix = 'Key ', secret = 'key' }\n\
    allowed_headers = ['X-Team']\nheaders = { Api-Version = '2' }";
const SECRET_HEADERS: &str =
    "auth = { type = 'headers', secrets = { Authorization = 'key', X-App = 'app', X-Third = 'app' } }";

#[test]
fn an_agent_may_set_harmless_and_allowed_headers_and_repeat_a_fixed_header() {
    let call = get("/ok").header("If-Match", "\"1\"").header("Idempotency-Key", "7").header("x-team", "a");
    let checked = preset(&[HTTP, BELOW_OK, OWN_HEADERS]).allowed(call.header("Api-Version", "2").by_tool());
    let mut headers: Vec<_> = sent(&checked).headers().cloned().collect();
    headers.sort();
    assert_eq!(
        headers,
        pairs(&[("api-version", "2"), ("idempotency-key", "7"), ("if-match", "\"1\""), ("x-team", "a")])
    );
}

#[test]
fn an_agent_may_set_no_other_header() {
    let api = preset(&[HTTP, BELOW_OK, OWN_HEADERS]);
    for name in
        ["Host", "Authorization", "X_API_KEY", "Cookie", "Range", "Api-Version", "X-Other", "Transfer-Encoding", "a b"]
    {
        api.assert_refuses(get("/ok").header(name, "1").by_tool());
    }
}

#[test]
fn a_value_cannot_start_another_header() {
    preset(&[HTTP, BELOW_OK]).assert_refuses(get("/ok").header("Accept", "a\r\nHost: b"));
}

#[test]
fn no_header_that_carries_a_secret_is_taken_from_an_agent() {
    let api = preset(&[HTTP, BELOW_OK, SECRET_HEADERS]);
    for name in ["X-App", "x_app", "X-Third", "Authorization"] {
        api.assert_refuses_with(get("/ok").header(name, "mine").by_tool(), "never taken from an agent");
        assert_eq!(sent(&api.allowed(get("/ok").header(name, "mine").by_program())).agent_headers, []);
    }
    assert!(problem(&[HTTP, SECRET_HEADERS, "allowed_headers = ['X-Third']"]).contains("credentials belong in `auth`"));
}

#[test]
fn a_programs_headers_pass_unless_they_route_or_sign_in() {
    let mut call = get("/ok").header("X-Stainless-Lang", "python").header("If-Match", "a");
    for name in
        ["Cookie", "X-Forwarded-Host", "X_Original_URL", "Forwarded", "Proxy-Connection", "Private-Token", "Sudo"]
    {
        call = call.header(name, "x");
    }
    let checked = preset(&[HTTP, BELOW_OK]).allowed(call.by_program());
    assert_eq!(sent(&checked).agent_headers, pairs(&[("x-stainless-lang", "python"), ("if-match", "a")]));
}

#[test]
fn a_header_that_overrides_the_method_splits_a_reply_or_names_a_second_place_is_refused() {
    let api = preset(&[HTTP, BELOW_OK]);
    for name in ["X-HTTP-Method-Override", "x_method_override", "Range", "X-Amz-Copy-Source"] {
        api.assert_refuses(get("/ok").header(name, "x"));
    }
}
