//! The command with which a refusal ends.

use crate::support::{BELOW_OK, Call, Checks, HTTP, get, preset, request};

#[test]
fn a_refusal_ends_with_the_command_that_allows_that_call() {
    let api = preset(&[HTTP, BELOW_OK]);
    for (call, arguments) in [
        (get("/new"), "api GET /new"),
        (request("PUT", "/ok?a=1"), "api PUT /ok"),
        (get("/a.b"), "api GET '/a[.]b'"),
        (get("/ok").header("Range", "bytes=0-9"), "--header=range api"),
    ] {
        for action in call.actions() {
            let refusal = api.refusal(action);
            assert!(refusal.ends_with(&format!("can run: mcp-warden preset allow {arguments}")), "{refusal}");
        }
    }
}

#[test]
fn what_is_denied_gets_no_command() {
    let api = preset(&[HTTP, BELOW_OK, "denied_paths = ['/keys']\nrules = [{ rule = 'PUT /a', approval = 'deny' }]"]);
    for call in [get("/keys"), get("/KEYS/"), request("PUT", "/a"), get("/ok/../a")] {
        for action in call.actions() {
            let refusal = api.refusal(action);
            assert!(!refusal.contains("preset allow"), "{refusal}");
        }
    }
}
