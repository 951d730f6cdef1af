//! Tables of where `scan` finds a key in a file, and of why `import` would leave an entry alone.

use std::path::Path;

use clients::document::Format;
use clients::known::CLIENTS;
use clients::source::Source;
use mcp_warden_scan::findings::{self, Finding};
use mcp_warden_scan::known_services;
use mcp_warden_scan::tools::file::findings_in;
use mcp_warden_scan::tools::known::TOOLS;
use serde_json::{Value, json};

const GITHUB: &str = concat!("ghp_", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
const OPAQUE: &str = "q7Wm2Zp9Lk4Vt8Bn";
const URL: &str = "https://mcp.a.test/mcp";

/// Gives `read` the path of a temporary file that holds `text`.
fn with_file<T>(text: &str, read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read(file.path())
}

fn findings_of(client_id: &str, format: Format, text: &str) -> Vec<Finding> {
    let client = CLIENTS.iter().find(|client| client.id == client_id).unwrap();
    let source = with_file(text, |path| Source::read(path, Some(client), client.label, format)).unwrap();
    findings::in_source(&source, &[])
}

/// The findings in a client's one entry, which is `usual` with the members of `changed`.
fn in_entry(client_id: &str, mut usual: Value, changed: &Value) -> Vec<Finding> {
    usual.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
    let list = if client_id == "vscode" { "servers" } else { "mcpServers" };
    let format = if client_id == "continue" { Format::Yaml } else { Format::Json };
    findings_of(client_id, format, &json!({list: {"a": usual}}).to_string())
}

#[track_caller]
fn assert_left_alone(findings: &[Finding], reason: &str) {
    assert!(!findings.is_empty(), "no key was found, so nothing says {reason:?}");
    for Finding { hint, import, location, .. } in findings {
        assert!(import.is_none() && hint.is_some_and(|hint| hint.contains(reason)), "{location}: {reason}: {hint:?}");
    }
}

#[test]
fn a_signed_link_is_a_key() {
    for query in ["api-version=1&sp=%2Frun&sig=", "Expires=1&Signature=", "X-Goog-Expires=9&X-Goog-Signature="] {
        let kinds_with = |signature: &str| -> Vec<&str> {
            let entry = json!({"url": format!("{URL}?{query}{signature}")});
            in_entry("claude-code", entry, &json!({})).iter().map(|finding| finding.kind).collect()
        };
        assert_eq!(kinds_with(&format!("/{OPAQUE}%3D")), ["signed link"], "{query}");
        assert!(kinds_with("${SOME_LONG_VARIABLE}").is_empty() && kinds_with("v4").is_empty(), "{query}");
    }
}

#[test]
fn a_local_entry_that_the_client_completes_is_left_alone() {
    let usual = || json!({"command": "x", "env": {"T": GITHUB}});
    assert!(in_entry("gemini", usual(), &json!({}))[0].import.is_some());
    for (client, changed, reason) in [
        ("gemini", json!({"args": ["$HOME/server.js"]}), "part of this command"),
        ("gemini", json!({"command": "$tools/server"}), "part of this command"),
        ("gemini", json!({"env": {"T": GITHUB, "DB": "postgres://me:hunter2@$db_host/x"}}), "part of a value"),
        ("claude-code", json!({"env": {"T": GITHUB, "DB": "postgres://me:hunter2@${DB_HOST}/x"}}), "part of a value"),
        ("claude-code", json!({"env": {"T": GITHUB, "PATH": "${HOME}/bin:/usr/bin"}}), "PATH"),
        ("claude-code", json!({"args": ["{file:./flags}"]}), "part of this command"),
        ("vscode", json!({"envFile": "${workspaceFolder}/.secrets"}), "delete `envFile`"),
        ("cursor", json!({"envFile": ".secrets"}), "delete `envFile`"),
        ("vscode", json!({"args": ["~/server.js"]}), "`~`"),
        ("cursor", json!({"command": "~/bin/server"}), "`~`"),
    ] {
        let findings = in_entry(client, usual(), &changed);
        assert_left_alone(&findings, reason);
        assert_left_alone(&findings, "mcp-warden import");
    }
}

#[test]
fn a_remote_entry_that_would_stop_working_is_left_alone() {
    let bearer = format!("Bearer {OPAQUE}");
    let usual = || json!({"url": URL, "headers": {"Authorization": bearer}});
    assert!(in_entry("claude-code", usual(), &json!({}))[0].import.is_some());
    for (client, changed, reason) in [
        ("claude-code", json!({"type": "sse"}), "old SSE"),
        ("claude-code", json!({"type": "ws", "url": "wss://a.test"}), "WebSocket"),
        ("cursor", json!({"url": "https://a.test/v1/sse/?a=1"}), "old SSE"),
        ("devin", json!({"transport": "sse"}), "old SSE"),
        ("gemini", json!({}), "no `type`"),
        ("cline", json!({}), "no `type`"),
        ("claude-code", json!({"url": "http://a.test/mcp"}), "plain http"),
        ("claude-code", json!({"url": "https://${HOST}/mcp"}), "fills in"),
        ("claude-code", json!({"headers": {"Authorization": bearer, "X-Team": "${TEAM}"}}), "fills in"),
        ("gemini", json!({"type": "http", "headers": {"Authorization": bearer, "X-Team": "$TEAM"}}), "fills in"),
        ("claude-code", json!({"headersHelper": "./more"}), "fills in"),
        ("claude-code", json!({"oauth": {"clientId": "a"}}), "OAuth settings"),
        ("cursor", json!({"auth": {"CLIENT_ID": "a"}}), "OAuth settings"),
        ("claude-code", json!({"url": format!("{URL}?api_key={OPAQUE}")}), "outside its headers"),
        ("claude-code", json!({"env": {"T": GITHUB}}), "outside its headers"),
        ("claude-code", json!({"headers": {"Authorization": bearer, "Host": "b.test"}}), "cannot send"),
        ("claude-code", json!({"headers": {"Authorization": bearer, "X-Count": 1}}), "cannot send"),
        ("claude-code", json!({"headers": {"Authorization": bearer, "authorization": "other"}}), "cannot send"),
        ("claude-code", json!({"url": format!("{URL}#a")}), "not a plain one"),
        ("continue", json!({}), "server add NAME --url"),
    ] {
        assert_left_alone(&in_entry(client, usual(), &changed), reason);
    }
}

#[test]
fn a_header_that_codex_takes_from_a_variable_is_an_obstacle() {
    for setting in ["bearer_token_env_var = 'T'", "env_http_headers = { X-Team = 'TEAM' }"] {
        let text = format!("[mcp_servers.far]\nurl = '{URL}'\nhttp_headers = {{ X-Key = '{OPAQUE}' }}\n{setting}\n");
        let findings = findings_of("codex", Format::Toml, &text);
        assert_eq!(findings.len(), 1);
        assert_left_alone(&findings, "fills in");
    }
}

#[test]
fn a_key_in_a_dotenv_file_stays_if_its_upstream_is_in_doubt() {
    let openai = format!("sk-proj-{}", "Zq7Lm2Xw9Rt4".repeat(4));
    let count_importable = |text: &str| {
        let sources = [with_file(text, |path| Source::read(path, None, ".env", Format::Dotenv)).unwrap()];
        known_services::in_source(&sources[0], &sources).len()
    };
    assert_eq!(count_importable(&format!("GH_TOKEN={GITHUB}\nOPENAI_API_KEY={openai}\n")), 2);
    for text in [
        format!("GH_ENTERPRISE_TOKEN={GITHUB}\n"),
        format!("BOT={GITHUB}\nCI_GITHUB_SERVER_URL=https://git.test\n"),
        format!("OPENAI_API_KEY={openai}\nOPENAI_BASE_URL=https://models.test\n"),
        format!("GH_HOST=git.test\nGH_TOKEN={GITHUB}\n"),
        format!("DEEPSEEK_API_KEY={openai}\n"),
        format!("GH_TOKEN={GITHUB}\nGH_TOKEN={GITHUB}x\n"),
        format!("REMOTE=https://{GITHUB}@github.com/a/b\n"),
    ] {
        assert_eq!(count_importable(&text), 0, "{text}");
    }
}

/// `place` is where the tool keeps such a file, and `KEY` in the text stands for a key.
fn in_tools_file(place: &str, text: &str) -> Vec<Finding> {
    let tool = TOOLS.iter().find(|tool| tool.files.contains(&place)).unwrap();
    with_file(&text.replace("KEY", OPAQUE), |path| findings_in(path, tool, tool.label)).unwrap()
}

#[test]
fn a_key_is_found_in_the_rarer_places_of_a_tools_file() {
    let kube_config = "users:\n- user:\n    auth-provider:\n      config:\n        access-token: KEY\n";
    let rewrite = "[url \"https://KEY@github.com/\"]\n\tinsteadOf = https://github.com/\n";
    for (place, text, location, advice) in [
        ("~/.kube/config", kube_config, "access-token", "credential plugin"),
        ("~/.gitconfig", "[sendemail]\n\tsmtpUser = me\n\tsmtpPass = KEY\n", "line 3", "send-email"),
        ("~/.gitconfig", rewrite, "line 1 (github.com)", "github-git"),
        ("./.git/config", "[remote \"origin\"]\n\turl = https://KEY@a.test/b.git\n", "line 2 (a.test)", "--base-url"),
        ("~/.git-credentials", "https://KEY@a.test\n", "line 1 (a.test)", "--base-url"),
        ("~/.pypirc", "[a]\npassword =\n  # mine\n\n  KEY\nusername = me\n", "line 2", "TWINE_PASSWORD"),
    ] {
        let findings = in_tools_file(place, text);
        let [finding] = &findings[..] else { panic!("{} keys were found in {text}", findings.len()) };
        assert_eq!((finding.location.as_str(), finding.redacted.as_str()), (location, "16 chars"));
        assert_left_alone(&findings, advice);
    }
}

#[test]
fn a_users_name_and_the_next_setting_are_no_keys() {
    for user in ["me", "JaneDoe1984", "janedoesmith1984", "internationalbusinessmachines", "jane.doe%40a.test"] {
        assert!(in_tools_file("./.git/config", &format!("\turl = https://{user}@a.test/b.git\n")).is_empty(), "{user}");
    }
    assert!(in_tools_file("~/.pypirc", "[a]\n  password =\n  username = somebody\n").is_empty());
}
