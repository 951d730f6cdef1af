//! A seeded property test: a change that counts as narrowing lets no call through, and lowers no approval.

use mcp_warden_config::Config;
use policy::change::only_narrows;
use policy::{Approval, Preset, check};
use protocol::mcp::{McpCall, McpMessage};
use protocol::operation::{Action, Direction, HttpCall, Transfer};

/// Each key with the values that it may take. A list takes any few of its items.
enum Choices {
    One(&'static [&'static str]),
    List(&'static [&'static str]),
}

const APPROVAL: (&str, Choices) = ("approval", Choices::One(&[r#""auto""#, r#""prompt""#, r#""auto""#, r#""deny""#]));
const UNLISTED: (&str, Choices) = ("unlisted", Choices::One(&["", "'refuse'", "'prompt'"]));
const EXPIRY: (&str, Choices) =
    ("expires_at", Choices::One(&["", "", r#""2001-01-01T00:00:00Z""#, r#""2099-01-01T00:00:00Z""#]));

const HTTP: &str = "type = 'http'\nbase_url = 'https://api.example'\nauth = { type = 'bearer', secret = 'key' }";
const HTTP_KEYS: [(&str, Choices); 9] = [
    APPROVAL,
    UNLISTED,
    EXPIRY,
    ("allowed_methods", Choices::List(&["'GET'", "'HEAD'", "'POST'"])),
    ("allowed_paths", Choices::List(&["'/open'", "'/private'", "'/.*'"])),
    ("denied_paths", Choices::List(&["'/keys'", "'/private/.+'"])),
    ("allowed_headers", Choices::List(&["'range'"])),
    ("graphql", Choices::One(&["", "", "", "'all'", "'queries'"])),
    (
        "rules",
        Choices::List(&[
            "'GET /private'",
            "'GET,POST /.*'",
            "{ rule = 'GET,HEAD /.*', approval = 'auto' }",
            "{ rule = 'GET /.*', approval = 'prompt' }",
            "{ rule = 'GET /private', approval = 'prompt' }",
            "{ rule = 'GET,POST /private', approval = 'auto' }",
            "{ rule = 'POST /Private/?', approval = 'deny' }",
        ]),
    ),
];

const SSH: &str = "type = 'ssh'\nhost = 'box.example'\nuser = 'me'\nsecret = 'key'";
const SSH_KEYS: [(&str, Choices); 8] = [
    APPROVAL,
    UNLISTED,
    ("denied_commands", Choices::List(&["'halt .*'"])),
    EXPIRY,
    ("allowed_commands", Choices::List(&["'uptime'", "'.*'"])),
    ("allow_sftp", Choices::One(&["", "true", "false"])),
    ("sftp_allowed_paths", Choices::List(&["'/srv'", "'/srv/.git'"])),
    (
        "commands",
        Choices::One(&[
            "",
            "[{ name = 'halt', template = 'halt' }]",
            "[{ name = 'halt', template = 'halt', approval = 'auto' }]",
            "[{ name = 'halt', template = 'halt', approval = 'prompt' }]",
            "[{ name = 'halt', template = 'halt', approval = 'deny' }]",
            "[{ name = 'halt', template = 'halt now', approval = 'deny' }]",
        ]),
    ),
];

const SERVER_KEYS: [(&str, Choices); 4] = [
    APPROVAL,
    ("allowed_tools", Choices::One(&["", "[]", "['read']", "['read', 'write']", "['*']"])),
    ("denied_tools", Choices::List(&["'wr*'", "'drop'"])),
    (
        "tool_approvals",
        Choices::One(&[
            "",
            "{ read = 'auto' }",
            "{ write = 'prompt' }",
            "{ write = 'deny' }",
            "{ '*' = 'auto' }",
            "{ '*' = 'auto', write = 'prompt' }",
            "{ WRITE = 'prompt' }",
            "{ '*' = 'auto', WRITE = 'prompt' }",
        ]),
    ),
];

fn line(key: &str, choices: &Choices, random: &mut fastrand::Rng) -> String {
    let value = match choices {
        Choices::One(values) => values[random.usize(..values.len())].to_owned(),
        Choices::List(items) => {
            let chosen: Vec<&str> = items.iter().copied().filter(|_| random.u8(..5) < 2).collect();
            format!("[{}]", chosen.join(", "))
        }
    };
    if value.is_empty() { String::new() } else { format!("{key} = {value}") }
}

/// With nothing `fixed`, a guarded server's rules.
fn preset(fixed: &str, lines: &[String]) -> Preset {
    let lines = lines.join("\n");
    if fixed.is_empty() {
        let mut config = Config::parse(&format!("[[server]]\nname = 'p'\ncommand = 'c'\n{lines}")).unwrap();
        return config.servers.remove(0).rules;
    }
    Config::parse(&format!("[[preset]]\nname = 'p'\n{fixed}\n{lines}")).unwrap().presets.remove(0)
}

fn http_calls() -> Vec<Action> {
    let mut calls = Vec::new();
    for method in ["GET", "HEAD", "POST"] {
        for path in ["/open", "/private", "/private/", "/Private", "/private;x", "/private/a", "/keys", "/other"] {
            calls.push(Action::Http(Box::new(HttpCall {
                method: method.into(),
                path: path.into(),
                ..HttpCall::default()
            })));
        }
    }
    let headers = vec![("Range".to_owned(), "bytes=0-1".to_owned())];
    calls.push(Action::Http(Box::new(HttpCall {
        method: "GET".into(),
        path: "/open".into(),
        headers,
        ..HttpCall::default()
    })));
    calls
}

fn ssh_calls() -> Vec<Action> {
    let mut calls = vec![Action::SshNamedCommand { command: "halt".into(), values: Vec::new() }];
    for line in ["uptime", "halt", "halt now"] {
        calls.push(Action::SshCommand { line: line.into() });
    }
    for remote in ["/srv/file", "/srv/.git/config"] {
        calls.push(Action::Transfer(Transfer { direction: Direction::Put, remote: remote.into(), local: "/a".into() }));
    }
    calls
}

/// A refusal is as strict as can be.
fn approval_for(preset: &Preset, call: &Action) -> Approval {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    check(&preset.rules, call, now).map_or(Approval::Deny, |checked| checked.approval())
}

fn try_changes(fixed: &str, keys: &[(&str, Choices)], calls: &[Action]) {
    let mut random = fastrand::Rng::with_seed(11);
    let mut narrowings_that_mattered = 0;
    for _ in 0..240 {
        let lines: Vec<String> = keys.iter().map(|(key, choices)| line(key, choices, &mut random)).collect();
        let before = preset(fixed, &lines);
        for _ in 0..12 {
            let mut changed = lines.clone();
            for _ in 0..random.usize(1..3) {
                let index = random.usize(..keys.len());
                changed[index] = line(keys[index].0, &keys[index].1, &mut random);
            }
            let after = preset(fixed, &changed);
            if !only_narrows(&before, &after) {
                continue;
            }
            let mut mattered = false;
            for call in calls {
                let (old, new) = (approval_for(&before, call), approval_for(&after, call));
                assert!(new >= old, "{call:?} went from {old} to {new}\nbefore: {lines:?}\nafter: {changed:?}");
                mattered |= new > old;
            }
            narrowings_that_mattered += usize::from(mattered);
        }
    }
    assert!(narrowings_that_mattered > 50, "only {narrowings_that_mattered} changes narrowed anything");
}

#[test]
fn narrowing_an_http_preset_widens_nothing() {
    try_changes(HTTP, &HTTP_KEYS, &http_calls());
}

#[test]
fn narrowing_an_ssh_preset_widens_nothing() {
    try_changes(SSH, &SSH_KEYS, &ssh_calls());
}

#[test]
fn a_narrowing_of_a_guarded_server_lowers_no_tools_approval() {
    let calls = ["read", "write", "WRITE", "drop"].map(|tool| {
        let params = Some(vec![("name".to_owned(), serde_json::value::to_raw_value(tool).unwrap())]);
        Action::Mcp(Box::new(McpCall::of(McpMessage::Request { id: "1".into(), method: "tools/call".into(), params })))
    });
    try_changes("", &SERVER_KEYS, &calls);
}
