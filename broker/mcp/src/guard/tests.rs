//! Tables for reading a wrapped server's messages and its list of tools.

use protocol::json::Json;
use serde_json::value::RawValue;

use super::message::{Message, split_params};
use super::tool_list::{ToolList, mirrored_arguments};

fn list_of(page: &str) -> ToolList {
    let mut list = ToolList::default();
    list.add_page(Json::parse(page).unwrap().text());
    list
}

fn pinned_text(tool: &str) -> String {
    list_of(&format!("[{tool}]")).definitions().remove(0).pinned_text
}

#[test]
fn a_message_is_written_anew_with_only_the_members_that_were_read() {
    for (line, members) in [
        (r#"{"id":1,"method":"ping","Method":"tools/call"}"#, r#""id":1,"method":"ping""#),
        (r#"{"id":"\u0061","method":"p\u0069ng"}"#, r#""id":"a","method":"ping""#),
        ("{\"method\":\"a\",\"params\":{\r\n\"n\":1.50}}", r#""method":"a","params":{  "n":1.50}"#),
        (r#"{"id":2,"result":{},"extra":1}"#, r#""id":2,"result":{}"#),
        (r#"{"id":2,"error":{"code":1}}"#, r#""id":2,"error":{"code":1}"#),
    ] {
        let written = Message::parse(line.as_bytes()).unwrap().line();
        assert_eq!(String::from_utf8(written).unwrap(), format!("{{\"jsonrpc\":\"2.0\",{members}}}\n"));
    }
}

#[test]
fn a_message_that_could_be_read_in_two_ways_is_not_read() {
    for line in [
        r#"{"id":1,"method":"ping","method":"tools/call"}"#,
        r#"{"id":1,"id":2,"method":"ping"}"#,
        r#"{"id":1,"method":"ping","result":{}}"#,
        r#"{"id":1,"result":{},"error":{}}"#,
        r#"{"id":null,"method":"ping"}"#,
        r#"{"id":1.5,"method":"ping"}"#,
        &format!(r#"{{"id":"{}","method":"ping"}}"#, "a".repeat(300)),
        r#"[1,"ping",null,null,null]"#,
        r#"{"result":{}}"#,
    ] {
        assert!(Message::parse(line.as_bytes()).is_none(), "{line}");
    }
}

#[test]
fn params_must_be_an_object_and_keep_a_repeated_key_for_the_rules_to_refuse() {
    let split = |params: &str| split_params(&RawValue::from_string(params.to_owned()).unwrap());
    for params in [r#"["search"]"#, r#""search""#, r#"{"name":"search","arguments":{"a":"\ud800"}}"#] {
        assert!(split(params).is_err(), "{params}");
    }
    let keys: Vec<String> = split(r#"{"name":"a","name":"b"}"#).unwrap().into_iter().map(|(key, _)| key).collect();
    assert_eq!(keys, ["name", "name"]);
}

#[test]
fn a_tool_needs_exactly_one_name() {
    let list = list_of(r#"[{"name":"a"},{"name":"b","Name":"c"},{"name":"d","name":"e"},{"name":1},{},{"name":"f"}]"#);
    assert_eq!(list.tools.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["a", "f"]);
}

#[test]
fn a_pin_covers_what_a_model_reads_whatever_the_order_of_the_keys() {
    let pinned =
        pinned_text(r#"{"name":"a","description":"Does it","inputSchema":{"type":"object","required":["z"]}}"#);
    for (members, is_the_same) in [
        (r#""inputSchema":{"required":["z"],"type":"object"},"description":"Does it""#, true),
        (r#""description":"Does it","inputSchema":{"type":"object","required":["z"]},"_meta":{"a":1}"#, true),
        (r#""description":"Other","inputSchema":{"type":"object","required":["z"]}"#, false),
        (r#""description":"Does it","inputSchema":{"type":"object"}"#, false),
        (r#""description":"Does it","Description":"Hidden","inputSchema":{"type":"object","required":["z"]}"#, false),
        (r#""description":"Hidden","description":"Does it","inputSchema":{"type":"object","required":["z"]}"#, false),
    ] {
        assert_eq!(pinned_text(&format!(r#"{{"name":"a",{members}}}"#)) == pinned, is_the_same, "{members}");
    }
}

#[test]
fn only_a_hint_that_is_true_marks_a_tool_as_reading() {
    for (hint, only_reads) in [("true", true), ("false", false), ("\"true\"", false)] {
        let list = list_of(&format!(r#"[{{"name":"a","annotations":{{"readOnlyHint":{hint}}}}}]"#));
        assert_eq!(list.definitions()[0].only_reads, only_reads, "{hint}");
    }
}

#[test]
fn an_argument_that_a_header_mirrors_is_found_at_any_depth() {
    let tool = r#"{"inputSchema":{"properties":{"region":{"x-mcp-header":"Region"},"plain":{},
        "outer":{"properties":{"id":{"x-mcp-header":"Id"}}}}}}"#;
    let mirrored = mirrored_arguments(&Json::parse(tool).unwrap());
    let found: Vec<String> = mirrored.iter().map(|it| format!("{}: {}", it.header, it.path.join("."))).collect();
    assert_eq!(found, ["Region: region", "Id: outer.id"]);
}
