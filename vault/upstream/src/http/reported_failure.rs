//! Replies whose status says success and whose body says failure. The audit log goes by the body.

use http::StatusCode;
use protocol::json::Json;
use redact::Redactor;

/// A report of a failure is short. A longer body has results too.
pub(super) const LONGEST_REPORT_BYTES: usize = 64 << 10;
const LONGEST_CODE_BYTES: usize = 60;

/// What the log says of a whole body that reports a failure.
pub(super) fn in_body(method: &str, status: StatusCode, body: &[u8], redactor: &Redactor) -> Option<String> {
    if !status.is_success() || body.len() > LONGEST_REPORT_BYTES {
        return None;
    }
    let text = str::from_utf8(body).ok()?.trim_start();
    let what = if text.starts_with('{') {
        in_json(text, redactor)?
    } else if method != "GET" && is_s3_error(text) {
        "an `<Error>`".to_owned()
    } else {
        return None;
    };
    Some(format!("the upstream answered {}, and reports a failure with {what}", status.as_u16()))
}

fn in_json(text: &str, redactor: &Redactor) -> Option<String> {
    // Most replies have neither word, and need no parsing.
    if !text.contains("false") && !text.contains("\"error") {
        return None;
    }
    let members: Vec<(String, Json)> = Json::parse(text)?.entries().collect();
    let member = |wanted: &str| members.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.text());
    // Slack and Telegram say `ok`, and Cloudflare says `success`.
    if let Some(name) = ["ok", "success"].into_iter().find(|name| member(name) == Some("false")) {
        let code = member("error").map(|error| error.trim_matches('"')).filter(|code| is_error_code(code));
        let code = code.map_or(String::new(), |code| format!(" ({})", redactor.scrub(code)));
        return Some(format!("`\"{name}\": false`{code}"));
    }
    if member("jsonrpc").is_some() && member("error").is_some_and(|error| error != "null") {
        return Some("a JSON-RPC `error`".to_owned());
    }
    let is_graphql = members.iter().all(|(name, _)| ["data", "errors", "extensions"].contains(&name.as_str()));
    (is_graphql && member("errors").is_some_and(|errors| errors.starts_with("[{"))).then(|| "`errors`".to_owned())
}

/// Whether `text` is a code such as `channel_not_found`. Free text could quote the upstream's data, which does not belong in the log.
fn is_error_code(text: &str) -> bool {
    text.len() <= LONGEST_CODE_BYTES && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// S3 sends its status before a copy or a multipart upload has ended, and the error afterwards.
fn is_s3_error(text: &str) -> bool {
    let declaration = text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>"));
    declaration.map_or(text, |(_, rest)| rest).trim_start().starts_with("<Error>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_status_and_a_downloaded_error_page_report_nothing() {
        let redactor = Redactor::default();
        assert_eq!(in_body("POST", StatusCode::BAD_REQUEST, br#"{"ok": false}"#, &redactor), None);
        assert_eq!(in_body("GET", StatusCode::OK, b"<Error></Error>", &redactor), None);
    }

    #[test]
    fn only_a_top_level_report_counts() {
        let cases = [
            (r#"{"ok": false, "error": "channel_not_found"}"#, Some("`\"ok\": false` (channel_not_found)")),
            (r#"{"ok": false, "error": "Ada's card 4242"}"#, Some("`\"ok\": false`")),
            (r#" {"success":false,"errors":[]}"#, Some("`\"success\": false`")),
            (r#"{"data": {"createIssue": null}, "errors": [ {"message": "no"} ]}"#, Some("`errors`")),
            (r#"{"jsonrpc": "2.0", "id": 1, "error": {"code": -1}}"#, Some("a JSON-RPC `error`")),
            ("<?xml version=\"1.0\"?>\n  <Error><Code>InternalError</Code></Error>", Some("an `<Error>`")),
            (r#"{"ok": true, "check": {"ok": false}}"#, None),
            (r#"{"data": {}, "errors": []}"#, None),
            (r#"{"id": 7, "errors": [{"line": 1}]}"#, None),
            (r#"[{"ok": false}]"#, None),
            (r#"{"ok": false"#, None),
            ("<CopyObjectResult><Error></Error></CopyObjectResult>", None),
        ];
        for (body, what) in cases {
            let expected = what.map(|what| format!("the upstream answered 200, and reports a failure with {what}"));
            assert_eq!(in_body("POST", StatusCode::OK, body.as_bytes(), &Redactor::default()), expected, "{body}");
        }
    }
}
