//! A seeded property test: what is checked is what is sent, however an upstream reads it.

use mcp_warden_config::Config;
use percent_encoding::percent_decode_str;
use policy::{Request, check};
use protocol::operation::{Action, HttpCall};
use unicode_normalization::UnicodeNormalization;

const CONFIG: &str = r#"[[preset]]
name = "api"
type = "http"
base_url = "https://api.example/v1"
auth = { type = "bearer", secret = "key" }
allowed_methods = ["GET"]
allowed_paths = ["/open/[^/]+/[^/]+"]
approval = "auto""#;

const PIECES: [&str; 30] = [
    "a", "b", "é", "/", "/", ".", "..", "%2e", "%2E", "%2f", "%5c", "%25", "%", "2e", "2f", "25", ";", "%3b", "?", "#",
    " ", "%20", "\\", "．", "／", "％", "%00", "\t", "@", "%c0%ae",
];

/// The segments that a lenient upstream ends up with, after decoding `times` times.
fn resolved(path: &str, times: usize) -> Vec<String> {
    let decoded =
        (0..times).fold(path.to_owned(), |path, _| percent_decode_str(&path).decode_utf8_lossy().nfkc().collect());
    let mut segments = Vec::new();
    for segment in decoded.split(['/', '\\']) {
        match segment.split(';').next().unwrap() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment.to_owned()),
        }
    }
    segments
}

#[test]
fn an_allowed_path_stays_where_the_pattern_put_it() {
    let preset = Config::parse(CONFIG).unwrap().presets.remove(0);
    let (mut random, mut allowed) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..20_000 {
        let mut part = || -> String { (0..random.usize(1..4)).map(|_| random.choice(PIECES).unwrap()).collect() };
        let path = format!("/open/{}/{}", part(), part());
        let call = HttpCall { method: "GET".to_owned(), path: path.clone(), ..HttpCall::default() };
        let Ok(checked) = check(&preset.rules, &Action::Http(Box::new(call)), jiff::Timestamp::UNIX_EPOCH) else {
            continue;
        };
        let Request::Http(request) = checked.request() else { unreachable!() };
        let uri: http::Uri = request.url(preset.destination.base_url()).parse().unwrap();
        assert_eq!((uri.host(), uri.path()), (Some("api.example"), format!("/v1{}", request.path).as_str()));
        assert!(percent_decode_str(&request.path).eq(percent_decode_str(path.split('?').next().unwrap())), "{path}");
        for times in 1..4 {
            let segments = resolved(uri.path(), times);
            assert!(segments.len() == 4 && segments[..2] == ["v1", "open"], "{path} is {segments:?}");
        }
        allowed += 1;
    }
    assert!(allowed > 500, "only {allowed} paths were allowed");
}
