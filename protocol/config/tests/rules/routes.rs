//! Which methods and paths a preset allows, and with which approval.

use policy::Approval::{Auto, Prompt};

use crate::support::{BELOW_OK, Call, Checks, HTTP, get, post, preset, request};

#[test]
fn a_rule_pairs_methods_with_a_path() {
    let keys = "rules = ['GET /pets/[^/]+', 'delete,PUT /cache']\nallowed_methods = ['POST']\nallowed_paths = ['/old']";
    let api = preset(&[HTTP, keys]);
    let allowed = [("GET", "/pets/1"), ("DELETE", "/cache"), ("POST", "/old")];
    for method in ["GET", "DELETE", "POST"] {
        for path in ["/pets/1", "/cache", "/old"] {
            api.assert_approval(request(method, path), allowed.contains(&(method, path)).then_some(Auto));
        }
    }
    api.assert_refuses_with(get("/pets"), "GET /pets/[^/]+");
}

#[test]
fn a_rule_has_its_own_approval() {
    let rules = "rules = ['GET /.*', { rule = 'POST /notes', approval = 'prompt' }, \
                 { rule = 'GET /private', approval = 'prompt' }]";
    let api = preset(&[HTTP, rules]);
    for (call, approval) in [
        (get("/notes"), Some(Auto)),
        (post("/notes"), Some(Prompt)),
        (get("/private"), Some(Prompt)),
        (get("/Private/"), Some(Prompt)),
        (post("/Notes"), None),
    ] {
        api.assert_approval(call, approval);
    }
}

#[test]
fn the_strictest_rule_holds_in_every_spelling() {
    let rules =
        "rules = [{ rule = 'GET,HEAD /.*', approval = 'auto' }, { rule = 'GET /private', approval = 'prompt' }]";
    for approval in ["approval = 'auto'", "approval = 'prompt'"] {
        let api = preset(&[HTTP, rules, approval]);
        api.assert_approval(get("/public"), Some(Auto));
        for path in ["/private/", "/Private", "/%70rivate", "/private;x"] {
            api.assert_approval(get(path), Some(Prompt));
        }
        api.assert_approval(request("HEAD", "/private"), Some(Prompt));
    }
}

#[test]
fn no_rule_overrides_a_preset_that_is_denied_or_has_expired() {
    for (keys, words) in [("approval = 'deny'", "`deny`"), ("expires_at = '2001-01-01T00:00:00Z'", "preset grant api")]
    {
        preset(&[HTTP, "rules = [{ rule = 'GET /ok', approval = 'auto' }]", keys])
            .assert_refuses_with(get("/ok"), words);
    }
}

#[test]
fn an_unlisted_call_needs_its_own_yes_unless_it_is_denied() {
    let api = preset(&[HTTP, BELOW_OK, "unlisted = 'prompt'\ndenied_paths = ['/keys.*']"]);
    for action in request("DELETE", "/new").actions() {
        let checked = api.allowed(action);
        assert!(checked.approval() == Prompt && checked.is_unlisted() && checked.needs_own_yes());
    }
    api.assert_approval(get("/ok"), Some(Auto));
    api.assert_refuses(get("/keys/1"));
    api.assert_refuses(request("TRACE", "/new"));
}
