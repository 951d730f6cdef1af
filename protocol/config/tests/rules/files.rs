//! Local files in a call of `proxy_http`, as far as the call's text decides.

use protocol::operation::{FormFile, HttpCall, WantedPart};

use crate::support::{BELOW_OK, Checks, HTTP, Http, get, post, preset, request};

const FILES: &str = "allow_files = true\nallowed_local_paths = ['/work']\nallowed_methods = ['GET', 'HEAD', 'POST']\n\
    auth = { type = 'query', name = 'token', secret = 'key' }";
const PATH: &str = "/work/a.bin";

fn sending(call: Http, path: &str) -> HttpCall {
    HttpCall { body_file: Some(path.to_owned()), ..call.tool_call() }
}

fn saving(call: Http) -> HttpCall {
    HttpCall { save_to: Some(PATH.to_owned()), ..call.tool_call() }
}

fn file(field: &str) -> FormFile {
    FormFile { field: field.to_owned(), path: PATH.to_owned(), filename: None, content_type: None }
}

fn form(call: Http, files: Vec<FormFile>) -> HttpCall {
    HttpCall { files, body_format: None, ..call.tool_call() }
}

#[test]
fn what_cannot_be_checked_or_has_two_readings_is_refused() {
    let (api, ok) = (preset(&[HTTP, BELOW_OK, FILES]), || post("/ok"));
    let named = |filename: &str| FormFile { filename: Some(filename.to_owned()), ..file("a") };
    let from_the_end = WantedPart { offset: Some(-5), fields: Vec::new() };
    for (call, cause) in [
        (sending(ok().json("{}"), PATH), "whole body"),
        (sending(ok(), "a.bin"), "absolute path"),
        (sending(ok(), "/work/../work/a.bin"), "absolute path"),
        (form(ok(), vec![file("_method")]), "method override"),
        (form(ok().json(r#"{".method": "DELETE"}"#), vec![file("a")]), "method override"),
        (form(ok().json(r#"{"Token": "mine"}"#), vec![file("a")]), "carries the credential"),
        (form(ok(), vec![file("a\"; name=\"_method")]), "quote"),
        (form(ok(), vec![named("")]), "file's name"),
        (form(ok(), vec![named("../x")]), "file's name"),
        (form(ok(), vec![FormFile { content_type: Some("a\r\nb: c".to_owned()), ..file("a") }]), "plain type"),
        (form(ok().content_type("multipart/form-data"), vec![file("a")]), "Leave the header out"),
        (form(ok(), vec![file("a"); 17]), "limit is 16"),
        (HttpCall { wanted: from_the_end, ..saving(ok()) }, "whole reply"),
        (saving(request("HEAD", "/ok")), "no body"),
    ] {
        api.assert_refuses_with(call, cause);
    }
    for call in [sending(ok(), PATH), form(ok(), vec![named("b.bin")]), saving(get("/ok"))] {
        api.assert_allows(call);
    }
}

#[test]
fn a_file_needs_a_preset_that_allows_files_and_need_not_read_the_body() {
    preset(&[HTTP, BELOW_OK]).assert_refuses_with(saving(get("/ok")), "mcp-warden preset set api allow_files true");
    let graphql = preset(&[HTTP, BELOW_OK, FILES, "graphql = 'queries'"]);
    graphql.assert_refuses_with(sending(post("/ok"), PATH), "GraphQL queries only");
}
