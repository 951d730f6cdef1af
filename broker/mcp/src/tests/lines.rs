//! From a line of input to a message, or to the error that answers it.

use rmcp::model::{ClientJsonRpcMessage, GetExtensions};
use serde_json::{Value, json};

use crate::incoming::{Incoming, RawArguments, parse};
use crate::stdio::Line;

/// What becomes of a line, in a form that a table can hold.
fn outcome(line: &Line) -> Value {
    match parse(line) {
        Incoming::Message(_) => json!("message"),
        Incoming::Ignored => json!("ignored"),
        Incoming::Batch(ids) => json!({"batch": ids}),
        Incoming::Bad { id, error, is_call } => json!({"id": id, "code": error.code, "is_call": is_call}),
    }
}

fn error(id: Value, code: i32, is_call: bool) -> Value {
    json!({"id": id, "code": code, "is_call": is_call})
}

#[test]
fn every_request_becomes_a_message_or_an_error() {
    let unreadable = error(Value::Null, -32700, false);
    for (line, expected) in [
        (&br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#[..], json!("message")),
        (b"\xef\xbb\xbf{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\r\n", json!("message")),
        (br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#, json!("message")),
        (b"\n", json!("ignored")),
        (b"{}", json!("ignored")),
        (br#"{"jsonrpc":"2.0","id":99,"result":{}}"#, json!("ignored")),
        (b"not json", unreadable.clone()),
        (b"\xff\xfe\x00", unreadable.clone()),
        (b"5", unreadable.clone()),
        (b"[]", unreadable.clone()),
        (&[b'['; 100_000], unreadable.clone()),
        (br#"{"id":{},"jsonrpc":"2.0","method":"ping"}"#, error(Value::Null, -32600, false)),
        (br#"{"jsonrpc":"1.0","id":"old","method":"ping"}"#, error(json!("old"), -32600, false)),
        (br#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":1}"#, error(json!(2), -32602, true)),
        (br#"{"jsonrpc":"2.0","id":"cut","method":"tools/call","params":{"na"#, error(json!("cut"), -32700, true)),
        (br#"[{"jsonrpc":"2.0","id":"a","method":"ping"},{"method":"ping"}]"#, json!({"batch": ["a"]})),
    ] {
        assert_eq!(outcome(&Line::Whole(line.to_vec())), expected, "{:.100}", String::from_utf8_lossy(line));
    }
}

#[test]
fn the_id_of_an_overlong_line_is_found_at_either_end() {
    for (head, tail, id) in [
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"a":"xx"#, r#"xx"}}"#, json!(7)),
        (r#"{"method":"tools/call","params":{"a":"xx"#, r#"xx"},"jsonrpc":"2.0","id":"last"}"#, json!("last")),
        (r#"{"method":"tools/call","params":{"id":1,"a":"xx"#, r#"xx","id":2}}"#, Value::Null),
    ] {
        assert_eq!(outcome(&Line::TooLong { head: head.into(), tail: tail.into() }), error(id, -32600, true));
    }
}

#[test]
fn a_tools_arguments_stay_text() {
    let arguments = r#"{"n": 12345678901234567890123.50, "n": 2}"#;
    let line =
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"a","arguments":{arguments}}}}}"#);
    let Incoming::Message(message) = parse(&Line::Whole(line.into())) else { panic!("the call is not read") };
    let ClientJsonRpcMessage::Request(request) = *message else { panic!("the call is no request") };
    assert_eq!(request.request.extensions().get::<RawArguments>().unwrap().0.get(), arguments);
}
