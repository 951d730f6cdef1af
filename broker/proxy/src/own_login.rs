//! git's requests with no placeholder, at a host that a preset's `git` governs. Only an anonymous fetch is forwarded.

use http::header::USER_AGENT;
use http::request::Parts;
use policy::{GitRoute, GitStep, KEY_HEADERS};
use protocol::exec::ServedPreset;

use crate::response::Rejection;

pub enum KeylessGit {
    /// An anonymous fetch, or a request that is not git's.
    Forward,
    /// A push that shows no login. It may still have a login in a header that we do not know.
    NeedsPlaceholder,
    Refused(Rejection),
}

pub fn judge(head: &Parts, preset: &ServedPreset) -> KeylessGit {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let step = GitRoute::of(head.method.as_str(), target).map(|route| route.step);
    // For git-lfs's files, the host may have handed out a token in its reply to a batch, and that batch was checked.
    let moves_lfs_file = matches!(step, Some(GitStep::LfsDownload | GitStep::LfsUpload));
    let is_from_git = head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git/"));
    if moves_lfs_file || !(is_from_git || GitRoute::could_be_at(head.uri.path())) {
        KeylessGit::Forward
    } else if has_login(head, preset) {
        KeylessGit::Refused(Rejection::refused(format!(
            "git signs in to {} with a login of its own, which would get past the rules of preset `{}`. The user can \
             take that login out of ~/.netrc, the remote's URL, `http.extraHeader` or `http.cookieFile`, and git then \
             uses the preset's key",
            preset.endpoint.authority(),
            preset.name
        )))
    } else if GitRoute::could_be_push(target) {
        KeylessGit::NeedsPlaceholder
    } else {
        KeylessGit::Forward
    }
}

fn has_login(head: &Parts, preset: &ServedPreset) -> bool {
    let own_headers = preset.credential_headers.iter().map(String::as_str);
    let mut headers = own_headers.chain(KEY_HEADERS).chain(["authorization", "cookie"]);
    // Forges take a token from the query too.
    let mut parameters = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    headers.any(|name| head.headers.contains_key(name)) || parameters.any(|(name, _)| name.ends_with("token"))
}
