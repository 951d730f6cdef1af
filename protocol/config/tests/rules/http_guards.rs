//! Guards of HTTP presets that look past a request's own path, through a tool and under `exec` alike.

use mcp_warden_config::Config;
use policy::change::only_narrows;
use policy::{Approval, Destination, Preset, Request, check};
use protocol::operation::{Action, HttpCall};
use protocol::program::{ProxiedBody, ProxiedCall};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data; boundary=b";

fn config(keys: &str) -> Config {
    let common = "name = 'api'\ntype = 'http'\nbase_url = 'https://api.example'\napproval = 'auto'\nenv = ['KEY']";
    Config::parse(&format!("[[preset]]\n{common}\nauth = {{ type = 'bearer', secret = 'key' }}\n{keys}")).unwrap()
}

fn preset(keys: &str) -> Preset {
    config(keys).presets.remove(0)
}

fn program_call(method: &str, target: &str, content_type: &str, body: ProxiedBody) -> Action {
    let headers = vec![("content-type".to_owned(), content_type.to_owned())];
    let (method, target) = (method.to_owned(), target.to_owned());
    Action::ProxiedHttp(Box::new(ProxiedCall { method, target, headers, body, ..ProxiedCall::default() }))
}

fn verdict(preset: &Preset, action: &Action) -> Option<Approval> {
    check(&preset.rules, action, jiff::Timestamp::UNIX_EPOCH).ok().map(|checked| checked.approval())
}

/// The approval of a GET, which must be the same in both ways in.
fn get(preset: &Preset, target: &str) -> Option<Approval> {
    let call = HttpCall { method: "GET".to_owned(), path: target.to_owned(), ..HttpCall::default() };
    let of_tool = verdict(preset, &Action::Http(Box::new(call)));
    assert_eq!(verdict(preset, &program_call("GET", target, JSON, ProxiedBody::default())), of_tool, "{target}");
    of_tool
}

fn passes_whole(preset: &Preset, content_type: &str, body: &[u8]) -> bool {
    let body = ProxiedBody { start: body.to_vec(), ..ProxiedBody::default() };
    verdict(preset, &program_call("POST", "/any", content_type, body)).is_some()
}

fn passes_in_chunks(preset: &Preset, content_type: &str, body: &[u8], size: usize) -> bool {
    let streamed = ProxiedBody { rest: protocol::program::Rest::Unknown, ..ProxiedBody::default() };
    let action = program_call("POST", "/any", content_type, streamed);
    let checked = check(&preset.rules, &action, jiff::Timestamp::UNIX_EPOCH).unwrap();
    let Request::ProxiedHttp(request) = checked.request() else { unreachable!() };
    let mut scan = request.scan.clone().unwrap();
    body.chunks(size).all(|chunk| scan.check_chunk(chunk).is_ok())
}

#[test]
fn no_spelling_of_an_alias_reaches_a_hidden_field() {
    let preset = preset("rules = ['GET,POST /.*']\nhidden_fields = ['secret']");
    let gap = " ".repeat(3000);
    let in_json = r#"{"query": "{ a: secret }"}"#;
    let utf_16: Vec<u8> = in_json.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        (JSON, in_json.to_owned()),
        (JSON, r#"{"Query": "{ x { ...F } } fragment F on T { ... on T { a:SECRET } }"}"#.to_owned()),
        (JSON, r#"[{"query": "{ id }"}, {"query": "{ a\u003a\n,\u0073ecret }"}]"#.to_owned()),
        (JSON, r#"{"query": "{ a: secret }", "query": "{ id }"} trailing"#.to_owned()),
        (JSON, format!("\u{feff}{gap}{{\"query\": \"{{ a: #{gap}x\\n{gap}secret }}\"}}")),
        (JSON, format!(r#"{{"query": "{{ a:{gap}secret "}}"#)),
        (JSON, r#"{"extensions": {"persistedQuery": {"sha256Hash": "00"}}}"#.to_owned()),
        ("image/png", in_json.to_owned()),
        ("text/plain", format!("#{gap}\nquery Q{gap}{{ a: secret }}")),
        (JSON, format!(r#"{{"pad": "{gap}", "\u0071uery"{gap}:{gap}"{gap}{{ a: secret }}"}}"#)),
        (JSON, format!(r#"{{"query": "{{ {}: secret {}}}"}}"#, "a".repeat(3000), "id ".repeat(50_000))),
        (JSON, r#"{"query": "\"About\" query { a: secret }"}"#.to_owned()),
        (JSON, r#"{"query": ["{ a: secret }"]}"#.to_owned()),
        (FORM, format!("query={}%7Ba:secret%7D", "+".repeat(3000))),
        (MULTIPART, "--b\r\nContent-Disposition: form-data; name=\"query\"\r\n\r\n{ a: secret }".to_owned()),
        (MULTIPART, "--b\r\nContent-Disposition: form-data; name=query\r\nA: b\r\n\r\n{ a: secret }".to_owned()),
        ("application/graphql", "query Q { a: secret }".to_owned()),
        (FORM, "x=1&%71uery=%7Ba%3A+secret%7D".to_owned()),
        (FORM, r#"{"x": "&query={a:secret}&"}"#.to_owned()),
        (MULTIPART, format!("--b\r\nContent-Disposition: form-data; name=\"operations\"\r\n\r\n{in_json}")),
    ];
    for (content_type, body) in texts.map(|(kind, text)| (kind, text.into_bytes())).into_iter().chain([(JSON, utf_16)])
    {
        let shown = String::from_utf8_lossy(&body).replace(&gap, " ");
        assert!(!passes_whole(&preset, content_type, &body), "{shown}");
        for size in [3, 100, 1031, 9000] {
            assert!(!passes_in_chunks(&preset, content_type, &body, size), "{shown} in chunks of {size}");
        }
    }
    for target in [
        "/?query=%7Ba:secret%7D",
        "/?x=1;query=%7Ba:secret%7D",
        "/?query[]=%7Ba:secret%7D",
        "/?extensions=persistedQuery",
    ] {
        assert_eq!(get(&preset, target), None, "{target}");
    }
}

#[test]
fn other_mentions_of_a_hidden_field_pass() {
    let preset = preset("rules = ['GET,POST /.*']\nhidden_fields = ['secret']");
    for body in [
        r#"{"query": "{ secret a: id secret: secret }"}"#,
        r#"{"query": "mutation { add(title: \"Fix: secret\", kind: secret) { id } } # a: secret"}"#,
        r#"{"query": "query($a: T) { x(a: $a) }", "variables": {"a": "{ a: secret }"}}"#,
        r#"{"comment": "{ a: secret }", "query": "label:secret"}"#,
    ] {
        assert!(passes_whole(&preset, JSON, body.as_bytes()), "{body}");
    }
    assert!(passes_in_chunks(&preset, JSON, br#"{"name": "a", "secret": "b"}"#, 5));
    assert!(passes_in_chunks(&preset, "application/zip", b"PK\x03\x04 { a: secret }", 5));
    assert!(get(&preset, "/search?query=label:secret&secret=1").is_some());
}

#[test]
fn an_upload_that_is_not_graphql_passes() {
    let preset = preset("rules = ['GET,POST /.*']\nhidden_fields = ['secret']");
    let uploads: [(&str, &[u8]); 12] = [
        ("text/csv; charset=iso-8859-1", b"query,name,note\n{x},caf\xe9: secret"),
        ("text/markdown", b"# Notes\nUse {x}\ntype: secret"),
        ("text/markdown", b"Send {\"query\": \"{ a: secret }\"}"),
        ("application/x-ndjson", b"{\"query\": \"\"}\n{\"message\": \"failed: secret not found\"}\n"),
        (JSON, br#"{"title": "A query", "body": "With { a: secret } the persistedQuery fails"}"#),
        (JSON, br#"{"query": {"query_string": {"query": "kind:secret"}}}"#),
        (JSON, br#"{"query": "MATCH (n {kind: secret}) RETURN n"}"#),
        (JSON, br#"{"raw": "Content-Transfer-Encoding: base64"}"#),
        (FORM, br#"{"body": "a: secret"}"#),
        (FORM, b"query=status%3Asecret+AND+name%3A%27%7Bx%7D%27&limit=3"),
        (FORM, b"query=%7Bapp%3D%22web%22%7D+%7C%3D+%22failed%3A+secret%22"),
        (MULTIPART, b"--b\r\nContent-Disposition: form-data; name=\"query\"\r\n\r\nFind {x} of kind: secret\r\n--b--"),
    ];
    for (content_type, body) in uploads {
        let shown = String::from_utf8_lossy(body);
        assert!(passes_whole(&preset, content_type, body), "{shown}");
        for size in [1, 7, 9000] {
            assert!(passes_in_chunks(&preset, content_type, body, size), "{shown} in chunks of {size}");
        }
    }
    assert!(get(&preset, "/search?query=%7Bapp=%22a:secret%22%7D").is_some());
}

#[test]
fn a_body_that_cannot_be_read_is_refused_where_graphql_is_named() {
    for (keys, path, content_type, passes) in [
        ("", "/write", "application/x-protobuf", true),
        ("graphql = 'all'", "/write", "application/x-protobuf", false),
        ("", "/v1/Graph%51L", "application/x-protobuf", false),
        ("", "/gql", "text/plain", false),
        ("", "/write", "application/graphql", false),
    ] {
        let preset = preset(&format!("rules = ['POST /.*']\nhidden_fields = ['secret']\n{keys}"));
        for rest in [ProxiedBody::default().rest, protocol::program::Rest::Unknown] {
            let body = ProxiedBody { start: b"\x05\x10bytes".to_vec(), rest };
            let mut action = program_call("POST", path, content_type, body);
            let Action::ProxiedHttp(call) = &mut action else { unreachable!() };
            call.headers.push(("content-encoding".to_owned(), "snappy".to_owned()));
            assert_eq!(verdict(&preset, &action).is_some(), passes, "{keys} {path} {content_type}");
        }
    }
}

#[test]
fn an_alias_cannot_take_the_name_of_a_selected_field() {
    let preset = preset("rules = ['POST /.*']\nresponse_fields = ['data.users[].login']");
    assert!(passes_whole(&preset, JSON, br#"{"query": "{ users { login other: email } }"}"#));
    for body in [r#"{"query": "{ users { login: email } }"}"#, r#"{"query": "{ users { login #\n : email } "}"#] {
        assert!(!passes_whole(&preset, JSON, body.as_bytes()) && !passes_in_chunks(&preset, JSON, body.as_bytes(), 4));
    }
}

#[test]
fn a_denial_holds_for_a_repositorys_other_addresses() {
    let github = "rules = ['GET /repos/.*', 'GET /.*']";
    let gitlab = "rules = ['GET /projects/[^/]+%2F[^/]+', 'GET /.*']";
    let cases = [
        (
            github,
            "'/repos/acme/payroll(/.*)?'",
            "/repositories/42 /Repositories/042/issues /repos/ACME/p%61yroll.git/issues /search/code?q=salary /issues \
             /search/code?q=a+repo:Acme/Payroll /search/code?q=a+repo:acme/shop+org:acme /search/issues?q=a+OR+repo:acme/shop \
             /search/code?q=a+-repo:acme/shop /search/code?q=repo:acme/shop&q=a /search/code?q=%22a+repo:acme/shop+b%22 \
             /search/commits?q=a /orgs/acme/issues /users/ann/events /notifications/threads/1 /graphql \
             /search/code?q=salary+repo:acme/shop+@acme",
            "/repos/acme/shop/issues /repos/acme/shop/events /repos/acme/payroll2 /user /user/5/repos /search/users?q=a \
             /search/code?q=cart+repo:acme/shop+language:go /search/issues?q=repo:acme/shop+label:%22good+first%22",
        ),
        (
            github,
            "'/repos/acme/payroll/pulls(/.*)?'",
            "/repositories/1/pulls/2 /search/issues",
            "/repositories/1/tags /search/code",
        ),
        (github, "'/repositories/42(/.*)?'", "/repos/acme/payroll /repositories/042 /search/code", "/repositories/43"),
        (github, "'/repos/acme/payroll(/.*)?', '/repositories/42(/.*)?'", "/repositories/43", "/repos/acme/shop"),
        (github, "'/repositories/.*', '/user/keys'", "/repositories/1", "/repos/acme/shop /search/code"),
        (github, "'/orgs/acme(/.*)?'", "/organizations/9/members", "/orgs/other /repositories/1"),
        (
            github,
            "'/api/v1/repos/acme/payroll(/.*)?'",
            "/api/v1/repositories/1 /api/v1/repos/issues/search",
            "/api/v1/repos/acme/shop",
        ),
        (
            gitlab,
            "'/projects/acme%2Fpayroll(/.*)?'",
            "/projects/42/issues /projects/ACME%2fp%2561yroll /issues /merge_requests /groups/acme/issues /search",
            "/projects/acme%2Fshop/issues /projects /groups/7/projects",
        ),
        (
            gitlab,
            "'/projects/acme/web/payroll(/.*)?'",
            "/projects/42 /projects/acme%2Fweb%2Fpayroll",
            "/projects/acme%2Fshop",
        ),
        (
            gitlab,
            "'/projects/42(/.*)?'",
            "/projects/acme%2Fpayroll /projects/+042/issues /issues",
            "/projects/43/issues",
        ),
        (
            "rules = ['GET /.*']",
            "'/projects/42(/.*)?', '.*payroll.*'",
            "/projects/42",
            "/projects/43 /projects/a /issues",
        ),
    ];
    for (rules, denied, refused, allowed) in cases {
        let preset = preset(&format!("{rules}\ndenied_paths = [{denied}]"));
        refused.split(' ').for_each(|target| assert_eq!(get(&preset, target), None, "{denied}: {target}"));
        allowed.split(' ').for_each(|target| assert!(get(&preset, target).is_some(), "{denied}: {target}"));
    }
}

#[test]
fn a_stricter_rule_holds_for_other_addresses_by_its_methods() {
    let asking = preset("rules = ['GET /.*', { rule = 'GET /repos/acme/payroll/.*', approval = 'prompt' }]");
    assert_eq!(get(&asking, "/repositories/1/issues"), Some(Approval::Prompt));
    let no_writes = preset("rules = ['GET /.*', { rule = 'POST /repos/acme/payroll/.*', approval = 'deny' }]");
    assert_eq!([get(&no_writes, "/repositories/1/issues"), get(&no_writes, "/issues")], [Some(Approval::Auto); 2]);
}

#[test]
fn a_denial_that_opens_names_again_needs_the_owner() {
    let with = |denied: &str| preset(&format!("rules = ['GET /repos/.*']\ndenied_paths = [{denied}]"));
    assert!(!only_narrows(&with("'/repositories/42'"), &with("'/repositories/42', '/repos/no/such'")));
    assert!(only_narrows(&with("'/repos/a/b'"), &with("'/repos/a/b', '/repositories/42', '/projects/a%2Fb'")));
}

#[test]
fn a_wildcard_for_redirects_stays_within_one_owners_domain() {
    for entry in ["*.co.uk", "*.GitHub.io", "a*.blob.core.windows.net", "*.s3.amazonaws.com", "https://*.com.au:8443"] {
        assert!(config(&format!("redirect_hosts = ['{entry}']")).presets.is_empty(), "{entry}");
    }
    let hosts =
        "'*.example.co.uk', '*.amazonaws.com', '*.githubusercontent.com', 'productionresultssa*.blob.core.windows.net'";
    let Destination::Http(destination) = preset(&format!("redirect_hosts = [{hosts}]")).destination else {
        unreachable!()
    };
    for (host, is_followed) in [
        ("a.b.example.co.uk", true),
        ("sts.amazonaws.com", true),
        ("stranger.s3.amazonaws.com", false),
        ("release-assets.githubusercontent.com", true),
        ("productionresultssa19.blob.core.windows.net", true),
        ("productionresultssa20.blob.core.windows.net", false),
        ("productionresultssamine.blob.core.windows.net", false),
    ] {
        assert_eq!(destination.redirect_origin(&format!("https://{host}/a?b")).is_some(), is_followed, "{host}");
    }
}
