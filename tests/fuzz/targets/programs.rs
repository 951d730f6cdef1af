//! Whatever a program sends, its placeholder is not sent as a credential, and no push passes with its refs unread.
#![no_main]

use std::sync::LazyLock;

use config::Config;
use policy::{Request, Rules};
use protocol::exec::{Endpoint, ServedPreset};
use protocol::operation::Action;
use protocol::program::{ProxiedBody, ProxiedCall, Rest};
use proxy::placeholder::{presets_picked_by, target_for};

const PRESET: &str = r#"[[preset]]
name = "api"
type = "http"
base_url = "https://api.test/v1"
auth = { type = "query", name = "k", secret = "key" }
git = { fetch = [".*"], push = [".*"] }
allowed_methods = ["POST"]
approval = "auto""#;
const ENDINGS: [&str; 4] = ["", "/git-receive-pack", ".git/info/lfs/objects/batch", "?k=MINE"];
const CONTENT_TYPES: [&str; 4] = ["", "application/json", "multipart/form-data", "application/vnd.git-lfs+json"];
static RULES: LazyLock<Rules> = LazyLock::new(|| Config::parse(PRESET).unwrap().presets.remove(0).rules);

libfuzzer_sys::fuzz_target!(|input: (u8, &str, &str, &str, &[u8])| {
    let (choice, path, name, value, body) = input;
    let choice = usize::from(choice);
    let preset = ServedPreset {
        name: "api".to_owned(),
        base_url: "https://api.test/v1".to_owned(),
        endpoint: Endpoint::new(true, "api.test", None),
        placeholders: vec!["MINE".to_owned()],
        has_git: true,
        credential_headers: vec!["authorization".to_owned()],
        credential_parameters: vec!["k".to_owned()],
        credential_path_prefix: None,
        authorities: None,
        pinned: None,
    };
    let request = http::Request::post(format!("/v1/{path}{}", ENDINGS[choice % 4]));
    let request = request.header("authorization", value).header("x-api-key", "MINE");
    let request = request.header("content-type", CONTENT_TYPES[choice / 4 % 4]).header(format!("x{name}"), value);
    let Ok((head, ())) = request.body(()).map(http::Request::into_parts) else { return };
    assert_eq!(presets_picked_by(&head, vec![&preset]).len(), 1);

    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let call = ProxiedCall {
        method: "POST".to_owned(),
        target: target_for(&head, &preset).unwrap(),
        headers: head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
        body: ProxiedBody { start: body.to_vec(), rest: if choice < 128 { Rest::Nothing } else { Rest::Unknown } },
        ..ProxiedCall::default()
    };
    let action = Action::ProxiedHttp(Box::new(call));
    let Ok(checked) = policy::check(&RULES, &action, jiff::Timestamp::UNIX_EPOCH) else { return };
    let Request::ProxiedHttp(request) = checked.request() else { panic!("it is a program's request") };
    assert!(request.head.headers().all(|(name, _)| name != "authorization" && name != "x-api-key"));
    assert!(request.head.query.split('&').all(|pair| !pair.starts_with("k=")));
    assert!(!request.head.path.ends_with("/git-receive-pack"));
    if let Some(mut scan) = request.scan.clone() {
        let _ = scan.check_chunk(body);
    }
});
