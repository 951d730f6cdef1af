//! What a client may send to a wrapped server.

use policy::Approval::{Auto, Prompt};
use protocol::mcp::{CALL_TOOL, McpCall, McpMessage};
use protocol::operation::Action;

use crate::support::{Checks, raw, server_rules};

/// Each value in `params` is JSON.
pub fn message(method: &str, params: &[(&str, &str)]) -> Action {
    let params = Some(params.iter().map(|(key, value)| ((*key).to_owned(), raw(value))).collect());
    Action::Mcp(Box::new(McpCall::of(McpMessage::Request { id: "1".to_owned(), method: method.to_owned(), params })))
}

fn tool(name: &str) -> Action {
    message(CALL_TOOL, &[("name", &format!("{name:?}"))])
}

#[test]
fn a_tool_must_be_allowed_in_its_own_letter_case_and_denied_in_none() {
    let wiki = server_rules("allowed_tools = ['search', 'read_*', 'write_.*']\ndenied_tools = ['READ_SECRET']");
    for name in ["search", "read_page", "write_page"] {
        wiki.assert_allows(tool(name));
    }
    for (name, words) in [
        ("delete_page", "the user can run: mcp-warden server allow wiki delete_page"),
        ("read_secret", "`denied_tools`"),
        ("Search", "not in"),
    ] {
        wiki.assert_refuses_with(tool(name), words);
    }
}

#[test]
fn the_strictest_of_a_tools_approvals_holds() {
    let keys =
        "approval = 'prompt'\ntool_approvals = { 'read_*' = 'auto', read_secret = 'prompt', delete_page = 'deny' }";
    let wiki = server_rules(keys);
    for (name, approval) in [
        ("read_page", Some(Auto)),
        ("READ_page", Some(Prompt)),
        ("read_secret", Some(Prompt)),
        ("write_page", Some(Prompt)),
        ("delete_page", None),
        ("Delete_Page", None),
    ] {
        wiki.assert_approval(tool(name), approval);
    }
}

#[test]
fn a_star_repeats_a_class_and_is_otherwise_any_text() {
    for (pattern, matched) in [
        (r"get_\d*", &["get_1"][..]),
        (r"files\.*", &["files.read"]),
        ("get_*", &["get_1", "get_1_delete"]),
        ("get_[0-9]*", &["get_1"]),
    ] {
        let wiki = server_rules(&format!("denied_tools = ['{pattern}']"));
        let mut names = vec!["get_1", "get_1_delete", "files.read", "filesystem_wipe"];
        names.retain(|name| wiki.check(&tool(name)).is_err());
        assert_eq!(names, matched, "{pattern}");
    }
}

#[test]
fn a_call_has_one_reading() {
    let (wiki, search) = (server_rules("allowed_tools = ['search']"), ("name", "\"search\""));
    for params in [
        &[search, ("name", "\"delete_page\"")][..],
        &[search, ("Name", "\"delete_page\"")],
        &[("name", r#"["search"]"#)],
        &[("Name", "\"search\"")],
        &[search, ("tool", "\"delete_page\"")],
        &[search, ("arguments", r#"{"a":"\ud800"}"#)],
        &[search, ("arguments", "\"x\"")],
        &[search, ("arguments", r#"{"a":[{"p":1,"\u0070":2}]}"#)],
    ] {
        wiki.assert_refuses(message(CALL_TOOL, params));
    }
    wiki.assert_refuses_with(message("Tools/Call", &[search]), "does not know the method");
}

#[test]
fn only_a_tool_call_asks() {
    let wiki = server_rules("approval = 'prompt'\nallowed_tools = []");
    wiki.assert_approval(message("tools/list", &[]), Some(Auto));
    wiki.assert_approval(message("resources/read", &[("uri", "\"a:b\"")]), Some(Auto));
}
