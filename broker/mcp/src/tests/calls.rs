//! From a tool's arguments to an action.

use protocol::operation::{Action, Operation};
use protocol::verdict::Verdict;
use serde_json::value::RawValue;

use super::support::{DATABASE, HTTP, SSH, tools_for};
use crate::incoming::RawArguments;
use crate::notice;
use crate::tools::ToolCall;

const GET: &str = r#""preset_name": "api", "method": "GET", "path": "/ok""#;
const POST: &str = r#""preset_name": "api", "method": "POST", "path": "/ok""#;

/// `members` is the inside of the arguments' object, in parts that are joined with commas.
fn read(tool: &str, members: &[&str]) -> ToolCall {
    let arguments = RawArguments(RawValue::from_string(format!("{{{}}}", members.join(", "))).unwrap().into());
    tools_for(&[HTTP, SSH, DATABASE]).read_call(tool, Some(&arguments)).unwrap()
}

/// The action as JSON.
#[track_caller]
fn action(tool: &str, members: &[&str]) -> String {
    match read(tool, members).verdict {
        Verdict::Approved(Operation::Use { action: Action::Http(call), .. }) => serde_json::to_string(&call).unwrap(),
        Verdict::Approved(Operation::Use { action, .. }) => serde_json::to_string(&action).unwrap(),
        Verdict::Approved(other) => panic!("{other:?} uses no preset"),
        Verdict::Refused(refused) => panic!("{members:?} is refused: {}", refused.refusal),
    }
}

#[track_caller]
fn refusal(tool: &str, members: &[&str]) -> String {
    match read(tool, members).verdict {
        Verdict::Approved(operation) => panic!("{operation:?} is allowed"),
        Verdict::Refused(refused) => refused.refusal.reason,
    }
}

#[track_caller]
fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}

#[test]
fn arguments_are_read_as_agents_send_them() {
    for (given, expected) in [
        (
            r#""query": {"n": 12345678901234567890123, "b": true, "l": ["a b", 2], "none": null}"#,
            r#""query":[["n","12345678901234567890123"],["b","true"],["l","a b"],["l","2"]]"#,
        ),
        (r#""query": "{\"page\": 2}""#, r#""query":[["page","2"]]"#),
        (r#""headers": "{\"Accept\": \"text/csv\"}""#, r#""headers":[["Accept","text/csv"]]"#),
        (r#""body": {"n": 1180591620717411303424.50}"#, r#""body":{"n":1180591620717411303424.50}"#),
        (r#""body": "a", "body_format": "TEXT""#, r#""body_format":"text""#),
        (r#""offset": "-20", "fields": "id, user.login""#, r#"{"offset":-20,"fields":["id","user.login"]}"#),
        (r#""offset": 7, "fields": ["id"]"#, r#"{"offset":7,"fields":["id"]}"#),
    ] {
        assert_contains(&action("proxy_http", &[POST, given]), expected);
    }
}

#[test]
fn null_and_an_empty_string_stand_for_an_absent_argument() {
    let nulls = r#""query": null, "headers": null, "body": null, "body_format": null"#;
    let empty = r#""query": "", "headers": "null", "body_format": "", "offset": "", "body_file": "", "save_to": """#;
    for absent in [nulls, empty] {
        assert_eq!(action("proxy_http", &[POST, absent]), action("proxy_http", &[POST]));
    }
}

#[test]
fn a_querys_values_come_as_a_list_by_name_or_as_a_tools_own_arguments() {
    let find = r#""preset_name": "db", "query_name": "find""#;
    for (tool, members, expected) in [
        ("db_query", &[find, r#""params": ["b", 1]"#][..], r#""values":["b",1],"by_name":[]"#),
        ("db_query", &[find, r#""params": "[\"b\"]""#], r#""values":["b"],"by_name":[]"#),
        ("db_query", &[find, r#""params": {"word": "b"}"#], r#""values":[],"by_name":[["word","b"]]"#),
        ("db_db_find", &[r#""word": "b", "least": null"#], r#""values":[],"by_name":[["word","b"]]"#),
        ("db_db_forget", &[r#""p1": 7"#], r#""name":"forget","values":[7]"#),
        ("db_sql", &[r#""preset_name": "db", "sql": "SELECT 1", "write": "True""#], r#""write":true"#),
        ("ssh_box_tail", &[r#""count": 3"#], r#""command":"tail","values":[["count","3"]]"#),
    ] {
        assert_contains(&action(tool, members), expected);
    }
}

#[test]
fn a_bad_argument_is_named() {
    let too_deep = format!(r#""body": {}{}"#, "[".repeat(101), "]".repeat(101));
    for (tool, members, cause) in [
        ("proxy_http", &[r#""preset_name": "api", "method": "GET""#][..], "`path` is missing"),
        ("proxy_http", &[r#""preset_name": "api", "method": 5, "path": "/ok""#], "`method` must be a string"),
        ("proxy_http", &[GET, r#""query": {"a": {"b": 1}}"#], "`query.a`"),
        ("proxy_http", &[GET, r#""query": [1]"#], "`query` must be an object"),
        ("proxy_http", &[GET, r#""offset": 1.5"#], "whole number"),
        ("proxy_http", &[GET, r#""fields": {"a": 1}"#], "`fields` must be a list"),
        ("proxy_http", &[POST, r#""body_format": "xml""#], "json, form or text"),
        ("proxy_http", &[POST, r#""body": "first", "body": "second""#], "`body` is given twice"),
        ("proxy_http", &[POST, &too_deep], "100 levels"),
        ("proxy_http", &[POST, r#""files": {"a": {"file": "/a"}}"#], "must be a path"),
        ("proxy_http", &[POST, r#""files": {"a": []}"#], "is empty"),
        ("sftp_transfer", &[r#""preset_name": "box", "direction": "up""#], "get or put"),
        ("db_sql", &[r#""preset_name": "db", "sql": "SELECT 1", "write": 2"#], "true or false"),
        ("db_db_forget", &[], "`p1` is missing"),
    ] {
        assert_contains(&refusal(tool, members), cause);
    }
}

#[test]
fn a_refusal_names_the_limit_on_a_number_of_items() {
    let members = |count: usize, value: &str| -> String {
        (0..count).map(|number| format!(r#""a{number}": {value}"#)).collect::<Vec<_>>().join(", ")
    };
    for (given, limit) in [
        (members(64, "1"), "limit of 64 arguments"),
        (format!(r#""query": {{{}}}"#, members(65, "\"\"")), "limit of 64 pairs"),
        (format!(r#""files": {{{}}}"#, members(17, "\"/a\"")), "limit is 16"),
    ] {
        assert_contains(&refusal("proxy_http", &[GET, &given]), limit);
    }
    assert_eq!(action("proxy_http", &[GET, &members(64, "null")]), action("proxy_http", &[GET]));
}

#[test]
fn a_write_with_an_unknown_argument_is_refused_with_the_argument_that_was_meant() {
    for (given, meant) in [
        ("data", Some("body")),
        ("json", Some("body")),
        ("payload", Some("body")),
        ("Body", Some("body")),
        ("params", Some("query")),
        ("qeury", Some("query")),
        ("header", Some("headers")),
        ("file", Some("body_file")),
        ("timeout", None),
    ] {
        let refusal = refusal("proxy_http", &[POST, &format!(r#""{given}": {{"a": 1}}"#)]);
        let suggestion = meant.map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default();
        assert_contains(&refusal, &format!("unknown argument: `{given}`{suggestion}. "));
        assert_eq!(action("proxy_http", &[POST, &format!(r#""{given}": null"#)]), action("proxy_http", &[POST]));
    }
    assert!(!refusal("proxy_http", &[POST, r#""body": 1, "data": 2"#]).contains("did you mean `body`"));
}

#[test]
fn only_a_call_that_cannot_change_anything_ignores_an_unknown_argument() {
    let unknown = r#""args": [1]"#;
    for (tool, members) in [
        ("proxy_http", &[GET, r#""save_to": "/a""#, unknown][..]),
        ("ssh_exec", &[r#""preset_name": "box", "command": "ls""#, unknown]),
        ("ssh_run", &[r#""preset_name": "box", "command": "tail""#, unknown]),
        ("sftp_transfer", &[r#""preset_name": "box", "direction": "get", "remote": "/a", "local": "/b""#, unknown]),
        ("db_query", &[r#""preset_name": "db", "query_name": "forget""#, unknown]),
        ("db_sql", &[r#""preset_name": "db", "sql": "SELECT 1""#, unknown]),
    ] {
        assert_contains(&refusal(tool, members), "unknown argument: `args`");
    }
    for (tool, members) in [
        ("proxy_http", &[GET, unknown][..]),
        ("db_query", &[r#""preset_name": "db", "query_name": "find", "params": ["b"]"#, unknown]),
        ("db_schema", &[r#""preset_name": "db""#, unknown]),
        ("list_presets", &[unknown]),
    ] {
        let ToolCall { verdict, notice } = read(tool, members);
        assert!(matches!(verdict, Verdict::Approved(_)), "{tool}");
        assert_contains(&notice.unwrap(), "Ignored an unknown argument: `args`");
    }
}

#[test]
fn an_unknown_tool_is_an_error_that_lists_the_tools() {
    assert_contains(&tools_for(&[HTTP]).read_call("nothing", None).err().unwrap(), "list_presets, proxy_http");
}

#[test]
fn a_sentence_joins_the_results_own_notice_and_changes_nothing_else() {
    for (result, expected) in [
        ("{}", r#"{"notice":"More."}"#),
        (r#"{"body":{"notice":"theirs"}}"#, r#"{"body":{"notice":"theirs"},"notice":"More."}"#),
        (r#"{"notice":"Cut.","n":1.10}"#, r#"{"notice":"Cut. More.","n":1.10}"#),
    ] {
        assert_eq!(notice::append(result, "More."), expected);
    }
}
