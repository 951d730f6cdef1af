//! Tables for reading a request's head, and for the responses that git and git-lfs need.

use http::{HeaderValue, StatusCode, Version};
use http_body_util::BodyExt;
use protocol::REDACTION_MARK;
use protocol::git::{Push, RefUpdate};
use protocol::program::{ProxiedCall, ReplyHead, Rest};
use serde_json::{Value, json};

use super::{git, request};
use crate::response::{Rejection, Response, whole};
use crate::tests::support::{PLACEHOLDER, head};

const PUSH: &str = "POST /shop.git/git-receive-pack";

async fn text_of(response: Response) -> String {
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}

fn push_asking_for(capabilities: &[&str]) -> ProxiedCall {
    let update = |name: &str| RefUpdate { old: "0".repeat(40), new: "1".repeat(40), name: name.to_owned() };
    let updates = vec![update("refs/heads/a"), update("refs/heads/b")];
    let capabilities = capabilities.iter().map(|name| (*name).to_owned()).collect();
    ProxiedCall { push: Some(Push { updates, capabilities, ..Push::default() }), ..ProxiedCall::default() }
}

#[test]
fn a_head_keeps_its_method_and_every_header_with_the_names_in_lower_case() {
    let call = request::of_head(&head("get /ok", &[("X-A", "1"), ("x-a", "é")])).ok().unwrap();
    assert_eq!(json!([call.method, call.headers]), json!(["get", [["x-a", "1"], ["x-a", "é"]]]));
}

#[test]
fn a_head_must_be_http_1_1_and_utf_8() {
    let (mut old, mut latin_1) = (head("GET /ok", &[]), head("GET /ok", &[]));
    old.version = Version::HTTP_10;
    latin_1.headers.insert("x-a", HeaderValue::from_bytes(b"caf\xe9").unwrap());
    for (head, status) in [(old, 505), (latin_1, 400)] {
        assert_eq!(request::of_head(&head).err().unwrap().status, status);
    }
}

#[test]
fn only_a_push_with_no_refs_and_no_body_is_a_probe() {
    let mut call = ProxiedCall { push: Some(Push::default()), ..ProxiedCall::default() };
    assert!(git::response_to_probe(&call).is_some());
    call.body.rest = Rest::Unknown;
    for call in [call, push_asking_for(&[]), ProxiedCall::default()] {
        assert!(git::response_to_probe(&call).is_none(), "{call:?}");
    }
}

#[tokio::test]
async fn a_rejected_push_becomes_a_report_in_which_every_ref_fails() {
    let (from_git, call) =
        (head(PUSH, &[("User-Agent", "git/2.50")]), push_asking_for(&["side-band-64k", "report-status"]));
    for (rejection, verdict) in [(Rejection::refused("why"), "refused by"), (Rejection::fault("why"), "failed in")] {
        let response = git::rejected_push(&from_git, &call, &rejection).unwrap();
        assert_eq!(response.status(), StatusCode::OK);
        let report = text_of(response).await;
        assert!(report.starts_with("0015\x02mcp-warden: why\n") && report.ends_with("00000000"), "{report:?}");
        assert!(["a", "b"].iter().all(|name| report.contains(&format!("ng refs/heads/{name} {verdict} mcp-warden\n"))));
    }
}

#[test]
fn a_program_that_would_not_show_a_report_gets_none() {
    for (program, capabilities) in [
        ("curl/8", &["side-band-64k", "report-status"][..]),
        ("git/2.50", &["report-status"]),
        ("git/2.50", &["side-band-64k"]),
    ] {
        let head = head(PUSH, &[("User-Agent", program)]);
        assert!(git::rejected_push(&head, &push_asking_for(capabilities), &Rejection::refused("why")).is_none());
    }
}

#[test]
fn only_git_lfs_gets_403_in_place_of_401() {
    for (program, given, passed_on) in [("git-lfs/3", 401, 403), ("git-lfs/3", 404, 404), ("git/2.50", 401, 401)] {
        let mut reply = ReplyHead { status: given, headers: Vec::new(), length: None };
        git::end_retries(&head("GET /ok", &[("User-Agent", program)]), &mut reply);
        assert_eq!(reply.status, passed_on, "{program}");
    }
}

#[tokio::test]
async fn git_lfs_gets_a_refusal_in_its_own_json() {
    let response = git::rejected_batch(&Rejection::refused("why"));
    assert_eq!(response.status(), StatusCode::FORBIDDEN);
    assert_eq!(text_of(response).await, r#"{"message":"mcp-warden: why"}"#);
}

#[tokio::test]
async fn the_placeholder_replaces_only_a_redacted_authorization_in_a_batch() {
    let batch = |first: &str| {
        json!({"objects": [
            {"header": {"Authorization": first, "X-Note": REDACTION_MARK}},
            {"header": {"Authorization": "Bearer for-one-file"}},
        ]})
    };
    let reply = whole("application/json", batch(&format!("Basic {REDACTION_MARK}")).to_string().into());
    let head = head("POST /shop.git/info/lfs/objects/batch", &[("Authorization", "token KEY")]);
    let restored = text_of(git::with_placeholder_restored(&head, reply).await.unwrap()).await;
    assert_eq!(serde_json::from_str::<Value>(&restored).unwrap(), batch(&format!("token {PLACEHOLDER}")));
}
