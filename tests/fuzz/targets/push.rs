//! Ref updates that pass the check are sent as the same updates, and name only allowed branches.
#![no_main]

use std::sync::LazyLock;

use config::Config;
use policy::{Request, Rules};
use protocol::git::{Push, line};
use protocol::operation::Action;
use protocol::program::ProxiedCall;

const PRESET: &str = r#"[[preset]]
name = "git"
type = "http"
base_url = "https://git.test"
auth = { type = "bearer", secret = "key" }
git = { push = ["a/b"], branches = ["agent/.*"] }
approval = "auto""#;
static RULES: LazyLock<Rules> = LazyLock::new(|| Config::parse(PRESET).unwrap().presets.remove(0).rules);

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    let (name, rest) = input;
    // The second reaches past two commit ids, which chance alone never does.
    let update = [format!("{0} {0} refs/heads/", "1".repeat(40)).as_bytes(), name].concat();
    for bytes in [rest.to_vec(), [&line(&update), rest, b"0000"].concat()] {
        let Ok(Some((push, used))) = Push::parse(&bytes) else { continue };
        assert!(Push::parse(&bytes[..used - 1]) == Ok(None));
        let call = ProxiedCall {
            method: "POST".to_owned(),
            target: "/a/b.git/git-receive-pack".to_owned(),
            headers: vec![("content-type".to_owned(), "application/x-git-receive-pack-request".to_owned())],
            push: Some(push.clone()),
            ..ProxiedCall::default()
        };
        let action = Action::ProxiedHttp(Box::new(call));
        let Ok(checked) = policy::check(&RULES, &action, jiff::Timestamp::UNIX_EPOCH) else { continue };
        let Request::ProxiedHttp(request) = checked.request() else { panic!("it is a program's request") };
        assert_eq!(Push::parse(&request.body.start), Ok(Some((push.clone(), request.body.start.len()))));
        assert!(push.updates.iter().all(|update| update.name.starts_with("refs/heads/agent/") && !update.deletes()));
    }
});
