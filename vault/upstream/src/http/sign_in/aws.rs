//! AWS Signature Version 4, by AWS's own crate.

use std::time::SystemTime;

use anyhow::Result;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderMap, Request, StatusCode};
use policy::AwsSigV4;
use serde_json::Value;

use crate::http::outgoing::Outgoing;
use crate::secrets::Secrets;

/// OpenSearch Serverless.
const AOSS: &str = "aoss";
/// The codes with which AWS's services refuse a credential that is no longer good. Some add `Exception`.
const STALE_CODES: [&str; 7] = [
    "ExpiredToken",
    "TokenRefreshRequired",
    "RequestExpired",
    "InvalidToken",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "UnrecognizedClient",
];

pub(super) fn sign<B>(
    secrets: &Secrets,
    aws: &AwsSigV4,
    outgoing: &Outgoing<'_>,
    request: &mut Request<B>,
) -> Result<()> {
    let id = secrets.get(&aws.access_key_id)?;
    let key = secrets.get(&aws.secret_access_key)?;
    let token = secrets.get_optional(aws.session_token.as_deref())?.map(|token| token.expose().trim().to_owned());
    let identity = Credentials::new(id.expose().trim(), key.expose().trim(), token, None, "mcp-warden").into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&aws.region)
        .name(&aws.service)
        .time(SystemTime::now())
        .settings(settings_for(aws))
        .build()?;
    let url = request.uri().to_string();
    let headers = request
        .headers()
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), std::str::from_utf8(value.as_bytes()).ok()?)));
    let body = match outgoing.payload_hash {
        Some(stated) => SignableBody::Precomputed(stated.to_owned()),
        None => SignableBody::Bytes(outgoing.body),
    };
    let signable = SignableRequest::new(request.method().as_str(), url, headers, body)?;
    let (instructions, signature) = aws_sigv4::http_request::sign(signable, &parameters.into())?.into_parts();
    secrets.derived(signature);
    instructions.apply_to_request_http1x(request);
    Ok(())
}

fn settings_for(aws: &AwsSigV4) -> SigningSettings {
    let mut settings = SigningSettings::default();
    let unsigned = settings.excluded_headers.get_or_insert_default();
    // Google Cloud Storage and Cloudflare rewrite this header before they check the signature.
    unsigned.push("accept-encoding".into());
    if aws.service == AOSS {
        // OpenSearch Serverless refuses a signature that covers this header.
        unsigned.push("content-length".into());
    }
    if aws.is_s3() {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    if aws.is_s3() || aws.service == AOSS {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    settings
}

/// AWS refuses a credential with 400 or 403, and gives its reason as a code in a header or in the body.
/// `tool_result` is the reply as `proxy_http` returns it. A reply that streams to a program has none.
pub(in crate::http) fn was_refused(
    aws: &AwsSigV4,
    status: StatusCode,
    headers: &HeaderMap,
    tool_result: Option<&str>,
) -> bool {
    if !matches!(status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) {
        return false;
    }
    match error_code(headers, tool_result) {
        Some(code) => STALE_CODES.contains(&code.trim_end_matches("Exception")),
        // A reply to HEAD, or a body that streams, shows no code. Only a session expires, and S3 says that with 400.
        None => aws.session_token.is_some() && (status == StatusCode::BAD_REQUEST || !aws.is_s3()),
    }
}

/// By the service's protocol, the code is in a header, in XML's `<Code>` or in JSON's `__type`.
fn error_code(headers: &HeaderMap, tool_result: Option<&str>) -> Option<String> {
    if let Some(error_type) = headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok()) {
        return Some(bare_code(error_type));
    }
    let result: Value = serde_json::from_str(tool_result?).ok()?;
    match &result["body"] {
        Value::String(xml) => Some(xml.split_once("<Code>")?.1.split_once("</Code>")?.0.trim().to_owned()),
        json => json["__type"].as_str().map(bare_code),
    }
}

/// An error's type may be written as `namespace#Code:URL`.
fn bare_code(error_type: &str) -> String {
    let name = error_type.split_once(':').map_or(error_type, |(name, _url)| name);
    name.split_once('#').map_or(name, |(_namespace, code)| code).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn aws(service: &str, has_session: bool) -> AwsSigV4 {
        AwsSigV4 {
            region: "eu-west-1".to_owned(),
            service: service.to_owned(),
            access_key_id: "id".to_owned(),
            secret_access_key: "key".to_owned(),
            session_token: has_session.then(|| "session".to_owned()),
        }
    }

    #[test]
    fn a_credential_is_stale_by_the_errors_code_and_not_its_message() {
        for (header, body, expected) in [
            (Some("ExpiredTokenException:http://internal.test/"), Value::Null, true),
            (Some("AccessDeniedException"), json!({"__type": "ExpiredToken"}), false),
            (None, json!("<Error><Code>ExpiredToken</Code></Error>"), true),
            (None, json!("<Error><Code>AccessDenied</Code><Key>ExpiredToken</Key></Error>"), false),
            (None, json!({"__type": "com.amazon.coral.service#UnrecognizedClientException"}), true),
            (None, json!({"__type": "ValidationException", "message": "InvalidToken"}), false),
        ] {
            let mut headers = HeaderMap::new();
            if let Some(error_type) = header {
                headers.insert("x-amzn-errortype", error_type.parse().unwrap());
            }
            let result = json!({"status": 400, "body": body}).to_string();
            let refused = |status| was_refused(&aws("sqs", true), status, &headers, Some(&result));
            assert_eq!(refused(StatusCode::BAD_REQUEST), expected, "{header:?} {body}");
            assert!(!refused(StatusCode::NOT_FOUND));
        }
    }

    #[test]
    fn with_no_code_only_a_session_can_be_stale() {
        for (service, has_session, status, expected) in [
            ("s3", true, StatusCode::BAD_REQUEST, true),
            ("s3", true, StatusCode::FORBIDDEN, false),
            ("sqs", true, StatusCode::FORBIDDEN, true),
            ("sqs", false, StatusCode::BAD_REQUEST, false),
        ] {
            assert_eq!(was_refused(&aws(service, has_session), status, &HeaderMap::new(), None), expected);
        }
    }
}
