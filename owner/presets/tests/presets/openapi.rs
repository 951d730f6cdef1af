//! From an OpenAPI description to a preset.

use clients::document::{Format, parse};
use mcp_warden_presets::openapi::convert::{Converted, convert};
use mcp_warden_presets::openapi::options::Options;
use serde_json::{Value, json};
use toml_edit::value;

use crate::support::{check, read};

const PETS: &str = r##"
openapi: 3.1.0
info: {title: "Pet Store: v2", version: 1}
servers: [{url: "https://{region}.pets.test:{port}/v2/", variables: {region: {default: eu}, port: {default: 8443}}}]
security: [{key: []}]
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    key: {$ref: "#/components/securitySchemes/real"}
    real: {type: apiKey, in: header, name: X-Key}
  schemas: {Pet: {type: [object, "null"]}}
  pathItems: {cache: {delete: {tags: [admin]}}}
paths:
  /pets/{id}: {parameters: [], get: {tags: [pets], responses: {200: {description: ok}}}, trace: {}}
  /pets/export: {get: {tags: [admin]}}
  /files/{name}.json: {post: {tags: [pets]}}
  /cache: {$ref: "#/components/pathItems/cache"}
  /far: {$ref: "other.yaml#/far"}
  /upload: {put: {servers: [{url: "https://up.test"}]}}
"##;

fn options() -> Options<'static> {
    let (secret, username) = ("api_token".to_owned(), Some("me".to_owned()));
    Options { source: "api", name: None, base_url: None, secret, username, methods: Vec::new(), tags: Vec::new() }
}

fn with_tags(tags: &[&str]) -> Options<'static> {
    Options { tags: tags.iter().map(|tag| (*tag).to_owned()).collect(), ..options() }
}

/// A description with one operation, in which `members` replace the usual members.
fn description(members: Value) -> Value {
    let mut api = json!({
        "openapi": "3.1.0", "info": {"title": "t"}, "servers": [{"url": "https://a.test"}], "paths": {"/a": {"get": {}}},
    });
    api.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    api
}

/// The preset's keys, and all that the user is told.
#[track_caller]
fn converted(api: &Value, options: &Options<'_>) -> (Value, String) {
    let Converted { mut preset, skipped, mut warnings, .. } = convert(api, options).unwrap();
    let keys = parse(&preset.to_string(), Format::Toml).unwrap();
    preset["approval"] = value("prompt");
    read(preset);
    for (reason, operations) in &skipped {
        warnings.push(format!("{reason}: {}", operations.join(", ")));
    }
    (keys, warnings.join("\n"))
}

#[test]
fn each_operation_becomes_one_rule() {
    let (preset, told) = converted(&parse(PETS, Format::Yaml).unwrap(), &options());
    let expected = json!({
        "name": "pet-store-v2", "type": "http", "description": "Pet Store: v2", "base_url": "https://eu.pets.test:8443/v2",
        "auth": {"type": "header", "name": "X-Key", "secret": "api_token"},
        "rules": ["DELETE /cache", r"POST /files/[^/]+\.json", "GET /pets/export", "GET /pets/[^/]+"],
    });
    assert_eq!(preset, expected);
    assert!(["/far", "PUT /upload", "TRACE /pets/{id}"].iter().all(|skipped| told.contains(skipped)), "{told}");
}

#[test]
fn what_a_filter_leaves_out_is_refused() {
    let options = Options { methods: vec!["get".to_owned()], ..with_tags(&["pets"]) };
    let mut table = convert(&parse(PETS, Format::Yaml).unwrap(), &options).unwrap().preset;
    table["approval"] = value("prompt");
    let preset = read(table);
    assert_eq!(check(&preset, "GET /pets/1"), Ok(()));
    for call in ["GET /pets/1/2", "GET /pets/export", "POST /files/a.json", "DELETE /pets/1"] {
        assert!(check(&preset, call).is_err(), "{call}");
    }
}

fn swagger() -> Value {
    json!({
        "swagger": "2.0", "host": "old.test", "basePath": "/api", "paths": {"/a": {"get": {}}},
        "securityDefinitions": {"b": {"type": "basic"}},
    })
}

#[test]
fn the_base_url_comes_from_swaggers_host_or_from_the_url_of_the_description() {
    let (preset, _) = converted(&swagger(), &options());
    let found = json!([preset["base_url"], preset["auth"]["type"], preset["rules"]]);
    assert_eq!(found, json!(["https://old.test/api", "basic", ["GET /a"]]));
    let from_a_url = Options { source: "https://a.test/docs/api.json", ..options() };
    let (preset, _) = converted(&description(json!({"servers": [{"url": "../v1"}]})), &from_a_url);
    assert_eq!(preset["base_url"], "https://a.test/v1");
}

#[test]
fn what_is_missing_is_not_guessed() {
    for (api, cause) in [
        (description(json!({"servers": [{"url": "../v1"}]})), "--base-url"),
        (description(json!({"servers": [{"url": "https://{t}.a.test", "variables": {"t": {}}}]})), "no default"),
        (swagger(), "--username"),
        (json!({"a": "b"}), "neither"),
    ] {
        let error = convert(&api, &Options { username: None, ..options() }).err().expect(cause);
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn a_preset_is_named_by_the_words_of_its_title() {
    for (title, name) in [
        ("Pets\tand\nmore", "pets-and-more"),
        ("Cafe\u{301} API", "caf\u{e9}-api"),
        ("Dev \u{1f469}\u{200d}\u{1f527}", "dev"),
        ("A   B\0", "a-b"),
        ("\u{3164}", "api"),
    ] {
        let (preset, _) = converted(&description(json!({"info": {"title": title}})), &options());
        let shown = preset["description"].as_str().unwrap();
        assert_eq!(preset["name"], name);
        assert!(!shown.contains(|character: char| character.is_control() || character == '\u{200d}'), "{shown:?}");
    }
}

#[test]
fn only_the_overlap_with_a_left_out_operation_is_denied() {
    let (kept, left_out) = (json!({"get": {"tags": ["kept"]}}), json!({"get": {}}));
    let paths = json!({
        "/users/{id}": kept, "/{org}/secrets": left_out,
        "/orgs/mine": kept, "/orgs/{id}": left_out,
        "/x/y/{f}.json": kept, "/x/y/a.txt": left_out,
    });
    let (preset, told) = converted(&description(json!({"paths": paths})), &with_tags(&["kept", "admn"]));
    let denials: Vec<_> = preset["rules"].as_array().unwrap().iter().filter(|rule| rule.is_object()).collect();
    assert_eq!(denials, [&json!({"rule": "GET /users/secrets", "approval": "deny"})]);
    assert!(told.contains("`admn` matches no"), "{told}");

    let paths = json!({"/{a}/{b}": kept, "/users/me": kept, "/users/{id}": left_out});
    let (_, told) = converted(&description(json!({"paths": paths})), &with_tags(&["kept"]));
    assert!(told.contains("denied too") && told.contains("GET /users/me"), "{told}");
}

#[test]
fn the_scheme_that_operations_take_is_chosen() {
    let schemes = json!({
        "admin": {"type": "apiKey", "in": "header", "name": "X-Admin", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": "c"},
    });
    for (demand, kind, is_in_doubt) in [
        (json!({"basic": []}), "basic", false),
        (json!({"admin": []}), "header", false),
        (json!({"admin": [], "basic": []}), "header", true),
        (json!({"cookie": []}), "header", true),
    ] {
        let operation = json!({
            "security": [demand], "servers": [{"url": "https://a.test/"}],
            "parameters": [{"in": "header", "name": "X-Org", "required": true}],
        });
        let api = description(json!({"paths": {"/a": {"get": operation}}, "components": {"securitySchemes": schemes}}));
        let (preset, told) = converted(&api, &options());
        assert_eq!(preset["auth"]["type"], kind, "{demand}");
        assert!(told.contains("Check its `auth`") == is_in_doubt && told.contains("X-Org"), "{demand}: {told}");
    }
}
