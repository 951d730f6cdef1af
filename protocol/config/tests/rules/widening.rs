//! Which edits widen a preset or a wrapped server, and so need the owner's yes.

use mcp_warden_config::changes;
use policy::change::only_narrows;

use crate::support::{BELOW_OK, HTTP, assert_contains, preset, server_rules};

#[test]
fn an_edit_of_a_preset_widens_only_if_it_may_let_more_through() {
    let (asking, methods) = ("approval = 'prompt'", "allowed_methods = ['GET', 'POST']");
    let before = preset(&[HTTP, BELOW_OK, asking]);
    for (keys, widens) in [
        ("rules = ['GET /new']", true),
        ("unlisted = 'prompt'", true),
        ("base_url = 'https://evil.test'", true),
        ("allowed_paths = []", true),
        ("rate_limit = '5/min'", false),
        ("rules = [{ rule = 'POST /ok', approval = 'deny' }]", false),
        ("allowed_methods = ['GET']", false),
    ] {
        assert_eq!(!only_narrows(&before, &preset(&[HTTP, BELOW_OK, asking, keys])), widens, "{keys}");
    }
    assert!(
        !only_narrows(&before, &preset(&[HTTP, methods, asking])),
        "with no `allowed_paths`, every path is allowed"
    );
}

#[test]
fn an_edit_of_a_wrapped_server_widens_only_if_it_may_let_more_through() {
    let keys = "approval = 'prompt'\nallowed_tools = ['search', 'read_page']";
    for (old, new, widens) in [
        (keys, "", true),
        ("'prompt'", "'auto'", true),
        ("'read_page'", "'*'", true),
        ("allowed_tools = ['search', 'read_page']", "", true),
        ("'prompt'", "'prompt'\nallow_sampling = true", true),
        ("'prompt'", "'prompt'\ntool_approvals = { search = 'auto' }", true),
        (", 'read_page'", "", false),
        ("'prompt'", "'prompt'\nrate_limit = '1/s'\ndenied_tools = ['search']", false),
    ] {
        assert_contains(keys, old);
        let edited = keys.replace(old, new);
        assert_eq!(!only_narrows(&server_rules(keys), &server_rules(&edited)), widens, "{edited}");
    }
}

#[test]
fn a_change_is_spelled_out() {
    let before = preset(&[HTTP, BELOW_OK, "rate_limit = '10/min'"]);
    let in_query = "auth = { type = 'query', name = 'body', secret = 'key' }";
    for (keys, words) in [
        ("rules = ['GET /new']", "rules gains GET /new"),
        ("allowed_methods = ['GET', 'PUT']", "allowed_methods gains PUT"),
        ("rate_limit = '50/min'", "was 10/min, and is 50/min"),
        ("allow_files = true", "allow_files was not set, and is true"),
        (in_query, "auth.type was bearer, and is query"),
        (in_query, "auth.name was not set, and is body"),
    ] {
        let after = preset(&[HTTP, BELOW_OK, "rate_limit = '10/min'", keys]);
        let texts: Vec<String> = changes(&before, &after).into_iter().map(|change| change.text).collect();
        assert_contains(&texts.join("\n"), words);
    }
}
