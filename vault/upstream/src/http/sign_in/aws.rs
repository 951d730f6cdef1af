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
    // Google Cloud Storage and Cloudflare rewrite it before they check the signature.
    unsigned.push("accept-encoding".into());
    if aws.service == AOSS {
        // It refuses a signature that covers this.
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
pub(in crate::http) fn was_refused(
    aws: &AwsSigV4,
    status: StatusCode,
    headers: &HeaderMap,
    body: Option<&str>,
) -> bool {
    if !matches!(status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) {
        return false;
    }
    let in_header = headers.get("x-amzn-errortype").and_then(|code| code.to_str().ok());
    match in_header.or(body.filter(|body| body.contains("<Code>") || body.contains("__type"))) {
        Some(reason) => STALE_CODES.iter().any(|code| reason.contains(code)),
        // After HEAD, or where the body streams. Only a session expires, and S3 says that with 400.
        None => aws.session_token.is_some() && (status == StatusCode::BAD_REQUEST || !aws.is_s3()),
    }
}
