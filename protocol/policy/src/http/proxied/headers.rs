//! A program's own headers. All of them pass except those that route, override the method or carry a credential.

use crate::http::headers::{self, HeaderRules};
use crate::http::s3;

/// Where services usually take a key. With any of these headers, a request could act as someone other than the holder
/// of the preset's key.
pub const KEY_HEADERS: [&str; 9] = [
    "api-key",
    "deploy-token",
    "job-token",
    "private-token",
    "sudo",
    "x-amz-security-token",
    "x-api-key",
    "x-auth-token",
    "x-goog-api-key",
];
/// A check reads these headers, so a repeated header could say something else to the server.
const ONLY_ONCE: [&str; 3] = ["content-encoding", "content-type", "x-amz-content-sha256"];

/// The headers to send, without those that the preset's fixed headers replace.
pub(super) fn check(rules: &HeaderRules, given: &[(String, String)]) -> Result<Vec<(String, String)>, String> {
    let mut sent: Vec<(String, String)> = Vec::new();
    for (name, value) in given {
        if headers::name(name).as_ref() != Some(name) || !headers::is_value(&value.replace('\t', " ")) {
            return Err("the request has a malformed header".to_owned());
        }
        if headers::is_method_override(name) {
            return Err(format!("the header `{name}` is a method override, which is never allowed"));
        }
        if let Some(reason) = refusal_reason(rules, name, value) {
            return Err(format!("the header `{name}` {reason}, and is not in the preset's `allowed_headers`"));
        }
        if ONLY_ONCE.contains(&name.as_str()) && sent.iter().any(|(earlier, _)| earlier == name) {
            return Err(format!("the header `{name}` is given twice"));
        }
        if !is_dropped(rules, name) {
            sent.push((name.clone(), value.clone()));
        }
    }
    Ok(sent)
}

/// The first header that only `allowed_headers` is needed for.
pub(super) fn first_unlisted(rules: &HeaderRules, given: &[(String, String)]) -> Option<String> {
    given.iter().find(|(name, value)| refusal_reason(rules, name, value).is_some()).map(|(name, _)| name.clone())
}

/// Why the header is refused, if it is. Dropping such a header would change what the program gets without its knowing.
fn refusal_reason(rules: &HeaderRules, name: &str, value: &str) -> Option<&'static str> {
    if rules.allowed.iter().any(|allowed| allowed == name) {
        return None;
    }
    match headers::dashed(name).as_str() {
        "content-range" | "if-range" => None,
        "x-amz-copy-source" | "destination" => Some("names a second place, which no rule checks"),
        name if name == "range" || name.ends_with("-range") => Some("could split a key that a reply repeats"),
        _ if rules.is_s3 && !is_dropped(rules, name) && !s3::is_known_header(name, value) => {
            Some("is not one with which S3 lists, downloads or uploads")
        }
        _ => None,
    }
}

fn is_dropped(rules: &HeaderRules, name: &str) -> bool {
    if rules.allowed.iter().any(|allowed| allowed == name) {
        return false;
    }
    let dashed = headers::dashed(name);
    if ONLY_ONCE.contains(&dashed.as_str()) && dashed != name {
        return true;
    }
    (headers::changes_routing(name) && name != "content-encoding")
        || headers::is_credential(name, &rules.credentials)
        || KEY_HEADERS.contains(&dashed.as_str())
        || rules.fixed.iter().any(|(fixed, _)| headers::dashed(fixed) == dashed)
}
