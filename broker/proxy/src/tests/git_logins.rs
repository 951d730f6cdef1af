//! git's requests that carry no placeholder.

use super::support::{head, preset};
use crate::own_login::{KeylessGit, judge};

const FETCH: &str = "GET /acme/shop.git/info/refs?service=git-upload-pack";
const PUSH: &str = "POST /acme/shop.git/git-receive-pack";

#[test]
fn git_may_fetch_anonymously_and_may_use_no_login_of_its_own() {
    let login = ("Authorization", "token theirs");
    for (line, headers, expected) in [
        (FETCH, &[][..], "forwarded"),
        ("GET /api/v1/user", &[login], "forwarded"),
        (PUSH, &[], "asked for the placeholder"),
        ("GET /acme/shop.git/info/refs?service=git-receive-pack", &[], "asked for the placeholder"),
        (FETCH, &[login], "refused"),
        (PUSH, &[("Private-Token", "theirs")], "refused"),
        (PUSH, &[("Cookie", "session=theirs")], "refused"),
        (PUSH, &[("X-Own", "theirs")], "refused"),
        ("GET /acme/shop.git/info/ref%73?service=git-receive-pack&token=theirs", &[], "refused"),
        ("GET /anywhere", &[("User-Agent", "git/2.50"), login], "refused"),
    ] {
        let outcome = match judge(&head(line, headers), &preset()) {
            KeylessGit::Forward => "forwarded",
            KeylessGit::NeedsPlaceholder => "asked for the placeholder",
            KeylessGit::Refused(rejection) => {
                assert!(rejection.reason.contains("a login of its own") && !rejection.reason.contains("theirs"));
                "refused"
            }
        };
        assert_eq!(outcome, expected, "{line} {headers:?}");
    }
}
