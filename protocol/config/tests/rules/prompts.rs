//! What the owner reads in a prompt, and what an agent reads in `list_presets`.

use mcp_warden_config::prompts::for_call;
use mcp_warden_config::{Seal, listing};
use policy::Preset;
use protocol::mcp::CALL_TOOL;
use protocol::operation::Action;
use serde_json::json;

use crate::servers::message;
use crate::support::{BELOW_OK, Call, Checks, DATABASE, HTTP, assert_contains, get, post, preset, raw, server_rules};

const HARM: &str = "DROP TABLE orders;";

/// A harmful statement that a prompt would hide if it showed only the ends of a text.
fn padded() -> String {
    format!("{}{HARM}{}", "SELECT 1; ".repeat(100), " SELECT 1;".repeat(100))
}

fn prompt_for(preset: &Preset, action: Action, seal: Seal) -> String {
    for_call(preset, &preset.allowed(action), seal, "tester 1.2", &|text| text.to_owned()).body()
}

#[test]
fn a_requests_whole_body_is_shown() {
    let api = preset(&[HTTP, BELOW_OK]);
    for action in post("/ok").text(&padded()).actions() {
        let shown = prompt_for(&api, action, Seal::Holds);
        assert_contains(&shown, "Request: POST https://api.example/ok\n");
        assert_contains(&shown, &format!("Body: {}", padded()));
    }
}

#[test]
fn a_tools_whole_arguments_and_meta_are_shown() {
    let wiki = server_rules("approval = 'prompt'");
    let many: String = (0..70).map(|number| format!(r#""a{number}": "{}", "#, "x".repeat(20))).collect();
    for (key, value, words) in [
        ("arguments", json!({"z": padded()}).to_string(), padded()),
        ("arguments", format!(r#"{{{many}"z": "{HARM}"}}"#), HARM.to_owned()),
        (
            "_meta",
            json!({"progressToken": 7, "also_run": HARM}).to_string(),
            format!(r#"_meta = {{"also_run":"{HARM}"}}"#),
        ),
    ] {
        let action = message(CALL_TOOL, &[("name", "\"search\""), (key, &value)]);
        assert_contains(&prompt_for(&wiki, action, Seal::Holds), &words);
    }
}

#[test]
fn a_querys_whole_parameter_is_shown() {
    let db = preset(&[DATABASE, "type = 'postgres'\nqueries = [{ name = 'echo', template = 'SELECT $1::text AS v' }]"]);
    let values = vec![raw(&json!(padded()).to_string())];
    let action = Action::Query { name: "echo".to_owned(), values, by_name: Vec::new() };
    assert_contains(&prompt_for(&db, action, Seal::Holds), &padded());
}

#[test]
fn an_argument_cannot_pass_for_a_line_of_the_prompt() {
    let action = message(CALL_TOOL, &[("name", "\"write_page\""), ("arguments", r#"{"title": "A\nTool: search"}"#)]);
    let shown = prompt_for(&server_rules(""), action, Seal::Holds);
    let expected = ["Client: \"tester 1.2\"", "Tool: write_page", r#"Argument: title = "A\nTool\u{3a} search""#];
    assert_eq!(shown.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_call_with_an_unconfirmed_preset_says_where_the_secret_goes() {
    let api = preset(&[HTTP, BELOW_OK]);
    for action in get("/ok").actions() {
        let shown = prompt_for(&api, action, Seal::Missing);
        assert_contains(&shown, "new or changed. It sends the secret key to https://api.example");
    }
}

#[test]
fn the_listing_has_rules_in_one_spelling_and_the_approval_that_is_in_force() {
    let api = preset(&[HTTP, "rules = ['GET /pets/[^/]+', 'delete,PUT /cache']"]);
    for (seal, approval) in [(Seal::Holds, "auto"), (Seal::Missing, "prompt")] {
        assert_eq!(listing::entry(&api, seal, None, &[])["approval"], approval);
    }
    assert_eq!(listing::entry(&api, Seal::Holds, None, &[])["rules"][1], "DELETE,PUT /cache");
}
