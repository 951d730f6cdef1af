//! How a path may be spelled, and what is sent for it.

use crate::support::{BELOW_OK, Call, Checks, HTTP, get, preset, sent};

#[rustfmt::skip]
const ORDINARY: [&str; 15] = [
    "/ok/group%2Fproject", "/ok/a%20b", "/ok/caf%C3%A9", "/ok/main...topic", "/ok/.github", "/ok/v1:run", "/ok/a%2fb",
    "/ok/", "/ok/100%25", "/ok/file%2Ejson", "/ok/c%23", "/ok/a+b@c,d=e;f", "/ok/x[1]", "/ok/..x",
    "/ok?a=b%20c&d=../e",
];

#[rustfmt::skip]
const TRICKY: [&str; 35] = [
    // Dot segments.
    "/ok/../admin", "/ok/./x", "/ok/..", "/ok/%2e%2E/admin", "/ok/.%2e/admin", "/ok/%252e%252e/admin",
    "/ok/%25252e%25252e/x", "/ok/..;/admin", "/ok/..%3Bx/admin", "/ok/．．/admin", "/ok/%EF%BC%8E%EF%BC%8E/admin",
    "/ok/‥/x", "/ok%2F..%2Fadmin", "/ok/..%20/x",
    // Slashes in disguise, and empty segments.
    "/ok/a%252Fb", "/ok/a／b", "/ok\\x", "/ok%5Cx", "/ok%255Cx", "/ok//x", "//ok",
    // Fragments and control characters.
    "/ok#x", "/ok?a#x", "/ok\n", "/ok%0D%0Ax", "/ok%00", "/ok?a=\t",
    // Bad escapes.
    "/ok%", "/ok%2", "/ok%zz", "/ok/%c0%ae%c0%ae/x", "/ok/%25u002e",
    // No slash at the start.
    "ok", "", "@elsewhere/ok",
];

#[test]
fn an_ordinary_path_is_sent_as_it_was_spelled() {
    let api = preset(&[HTTP, BELOW_OK]);
    let unchanged = ORDINARY.map(|path| (path, path));
    for (path, expected) in unchanged.into_iter().chain([("/ok/a b/é", "/ok/a%20b/%C3%A9")]) {
        for action in get(path).actions() {
            assert_eq!(sent(&api.allowed(action)).url(""), expected);
        }
    }
}

#[test]
fn a_path_that_an_upstream_could_read_in_another_way_is_refused() {
    let api = preset(&[HTTP, BELOW_OK]);
    for path in TRICKY {
        api.assert_refuses(get(path));
    }
}

#[test]
fn an_encoded_slash_counts_as_a_slash_unless_the_pattern_spells_it() {
    let keys = "base_url = 'https://api.example/v4/'\nallowed_paths = ['/files/[^/]+', '/projects/[^/]+%2F[^/]+']";
    let api = preset(&[HTTP, BELOW_OK, keys]);
    api.assert_refuses_with(get("/files/private%2Fkeys"), "%2F counts as a slash");
    api.assert_refuses(get("/projects/group/project"));
    for action in get("/projects/group%2fproject").actions() {
        let url = sent(&api.allowed(action)).url(api.destination.base_url());
        assert_eq!(url, "https://api.example/v4/projects/group%2fproject");
    }
}

#[test]
fn a_parameter_cannot_supply_the_ending_that_a_pattern_wants() {
    let api = preset(&[HTTP, BELOW_OK, r"allowed_paths = ['/files/[^/]+\.txt']"]);
    api.assert_refuses(get("/files/id_rsa;.txt"));
    api.assert_allows(get("/files/a.txt"));
}

#[test]
fn denied_paths_win_in_any_spelling() {
    let api = preset(&[HTTP, "rules = ['GET /.*']\ndenied_paths = ['/admin(/.*)?', '/keys']"]);
    let admin = ["/admin", "/admin/x", "/ADMIN", "/%61dmin", "/%2561dmin", "/admin%2Fx"];
    for path in admin.into_iter().chain(["/keys/", "/keys;x", "/ｋeys", "/keys?a=1"]) {
        api.assert_refuses_with(get(path), "denied_paths");
    }
    api.assert_allows(get("/administrator"));
}

#[test]
fn a_denial_holds_where_an_upstream_trims_segments_or_folds_case() {
    let api = preset(&[HTTP, BELOW_OK, "allowed_paths = ['/.*']\ndenied_paths = ['/adm/.*', '/private']"]);
    for path in ["/adm./y", "/adm%20/y", "/%20adm/y", "/pr\u{131}vate"] {
        api.assert_refuses(get(path));
    }
    api.assert_allows(get("/admin/y"));
}
