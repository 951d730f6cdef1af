//! AWS Signature Version 4, by AWS's own crate.

use std::time::SystemTime;

use anyhow::Result;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use http::Request;
use policy::AwsSigV4;

use crate::http::outgoing::Outgoing;
use crate::secrets::Secrets;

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
    let mut settings = SigningSettings::default();
    if aws.service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&aws.region)
        .name(&aws.service)
        .time(SystemTime::now())
        .settings(settings)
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
