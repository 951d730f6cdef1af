//! What `tools/list` says.

use serde_json::{Value, json};

use super::support::{DATABASE, HTTP, SSH, tools_for};

fn definitions_for(config: &[&str]) -> Vec<Value> {
    tools_for(config).definitions().iter().map(|tool| serde_json::to_value(tool).unwrap()).collect()
}

fn input_schema(config: &[&str], name: &str) -> Option<Value> {
    definitions_for(config).into_iter().find(|tool| tool["name"] == name).map(|tool| tool["inputSchema"].clone())
}

/// Some clients reject any other kind of schema.
fn assert_plain(schema: &Value) {
    let members = schema.as_object().unwrap();
    assert!(["$schema", "$ref", "anyOf", "oneOf", "allOf"].iter().all(|key| !members.contains_key(*key)), "{schema}");
    assert!(!schema["type"].is_array() && (schema["type"] == "array") == members.contains_key("items"), "{schema}");
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    properties.chain(members.get("items")).for_each(assert_plain);
}

#[test]
fn schemas_are_plain_and_every_result_may_have_a_notice() {
    for tool in definitions_for(&[HTTP, "allow_files = true", SSH, DATABASE]) {
        assert_plain(&tool["inputSchema"]);
        assert_plain(&tool["outputSchema"]);
        assert!(tool["outputSchema"]["properties"]["notice"].is_object(), "{}", tool["name"]);
    }
}

#[test]
fn free_sql_and_files_are_listed_only_where_a_preset_can_use_them() {
    let denied = DATABASE.replace(r#"approval = "auto""#, r#"approval = "deny""#);
    for (config, has_sql, has_files) in [
        (&[HTTP][..], false, false),
        (&[HTTP, "allow_files = true"], false, true),
        (&[DATABASE], true, false),
        (&[&denied], false, false),
    ] {
        for tool in ["db_sql", "db_schema"] {
            assert_eq!(input_schema(config, tool).is_some(), has_sql, "{config:?}");
        }
        let arguments = &input_schema(config, "proxy_http").unwrap()["properties"];
        for argument in ["body_file", "files", "save_to"] {
            assert_eq!(arguments.get(argument).is_some(), has_files, "{config:?}");
        }
    }
}

#[test]
fn a_named_query_or_command_has_a_typed_argument_for_each_parameter() {
    let expected = json!({"type": "object", "required": ["word"], "properties": {
        "word": {"type": "string", "description": "What to find Type: text."},
        "least": {"type": "integer", "description": "Type: int.", "default": 3},
        "note": {"type": "string", "description": "Type: text."},
    }});
    assert_eq!(input_schema(&[DATABASE], "db_db_find"), Some(expected));
    assert_eq!(input_schema(&[DATABASE], "db_db_forget").unwrap()["properties"]["p1"]["type"], "integer");
    assert_eq!(input_schema(&[SSH], "ssh_box_tail").unwrap()["properties"]["count"]["type"], "integer");
}
