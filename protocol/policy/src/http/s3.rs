//! S3 takes much of a request's meaning from its query and headers, which no rule sees. So only known parameters and
//! headers pass.

use protocol::json::Json;
use protocol::text::{clip, visible};

use super::auth::SignedSpelling;
use super::body::form_keys;
use super::path::Path;
use super::request::HttpRequest;
use super::rules::{HttpRules, Route};
use crate::approval::Approval;

/// The steps of a multipart upload, and the name of the operation that some SDKs add.
const PARAMETERS: [&str; 4] = ["partNumber", "uploadId", "uploads", "x-id"];
/// The parameters with which GET and HEAD list and download.
const READING_PARAMETERS: [&str; 26] = [
    "attributes",
    "continuation-token",
    "delimiter",
    "encoding-type",
    "fetch-owner",
    "key-marker",
    "list-type",
    "location",
    "marker",
    "max-keys",
    "max-parts",
    "max-uploads",
    "part-number-marker",
    "prefix",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
    "start-after",
    "tagging",
    "upload-id-marker",
    "version-id-marker",
    "versionId",
    "versions",
];
/// Headers that describe the object, the transfer or the client, and change neither who can read an object nor how long
/// it stays.
const HEADERS: [&str; 33] = [
    "accept",
    "accept-language",
    "baggage",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-md5",
    "content-type",
    "date",
    "expires",
    "pragma",
    "sec-fetch-mode",
    "traceparent",
    "tracestate",
    "user-agent",
    "x-amz-api-version",
    "x-amz-content-sha256",
    "x-amz-date",
    "x-amz-decoded-content-length",
    "x-amz-expected-bucket-owner",
    "x-amz-max-parts",
    "x-amz-mp-object-size",
    "x-amz-object-attributes",
    "x-amz-optional-object-attributes",
    "x-amz-part-number-marker",
    "x-amz-sdk-checksum-algorithm",
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-bucket-key-enabled",
    "x-amz-storage-class",
    "x-amz-te",
    "x-amz-user-agent",
    "x-amzn-trace-id",
];
const CHECKSUM: &str = "x-amz-checksum-";
const HEADER_PREFIXES: [&str; 4] = ["amz-sdk-", "if-", CHECKSUM, "x-amz-meta-"];
/// MinIO takes a header with such a prefix for an order to unpack an archive into other objects.
const UNPACKING_PREFIXES: [&str; 2] = ["x-amz-meta-snowball-", "x-amz-meta-minio-snowball-"];

/// Whether a program may send this header with no entry in `allowed_headers`.
pub(super) fn is_known_header(name: &str, value: &str) -> bool {
    match name {
        // Some clients always send one of these values, which give nobody else access.
        "x-amz-acl" => matches!(value, "private" | "bucket-owner-full-control"),
        "x-amz-trailer" => value.split(',').all(|trailer| trailer.trim().to_ascii_lowercase().starts_with(CHECKSUM)),
        _ if UNPACKING_PREFIXES.iter().any(|start| name.starts_with(start)) => false,
        _ => HEADERS.contains(&name) || HEADER_PREFIXES.iter().any(|start| name.starts_with(start)),
    }
}

impl HttpRules {
    /// `route` is what allows the request by its method and path. Gives the route that holds after this check.
    pub(super) fn check_s3_query(&self, request: &HttpRequest, route: Route, usual: Approval) -> Result<Route, String> {
        if self.signed_spelling != SignedSpelling::QueryAndPath {
            return Ok(route);
        }
        if let Some(name) = self.unlisted_s3_parameter(&request.method, form_keys(&request.query)) {
            return Err(format!(
                "the parameter `{}` is not one with which S3 lists, downloads or uploads, and is not in the preset's \
                 `allowed_parameters`",
                visible(&clip(&name, 60))
            ));
        }
        let deletes = form_keys(&request.query).any(|key| key.eq_ignore_ascii_case("delete"));
        if request.method != "POST" || request.path == "/" || !deletes {
            return Ok(route);
        }
        // MinIO takes `?delete` at an object's path too, where a rule for uploads would allow it.
        let object = Path::parse(&format!("{}/object", request.path.trim_end_matches('/')))?;
        let deleting = self.check_route("DELETE", &object, usual);
        let deleting =
            deleting.map_err(|reason| format!("`?delete` deletes objects, so it counts as DELETE: {reason}"))?;
        Ok(if deleting.is_unlisted || deleting.approval > route.approval { deleting } else { route })
    }

    /// The value of `allowed_parameters`, as TOML, that would let this query through. `None` if the query lacks
    /// nothing.
    pub(crate) fn missing_parameters(&self, method: &str, target: &str, pairs: &[(String, String)]) -> Option<String> {
        let query = target.split_once('?').map_or("", |(_, query)| query);
        let keys = form_keys(query).chain(pairs.iter().map(|(key, _)| key.clone()));
        let name = self.unlisted_s3_parameter(&method.trim().to_ascii_uppercase(), keys)?;
        let is_plain = name.len() <= 60 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        // A string of JSON is a string of TOML too.
        let items = self.allowed_parameters.iter().chain([&name]).map(|name| Json::of(name).into_text());
        is_plain.then(|| format!("[{}]", items.collect::<Vec<_>>().join(", ")))
    }

    fn unlisted_s3_parameter(&self, method: &str, mut keys: impl Iterator<Item = String>) -> Option<String> {
        if self.signed_spelling != SignedSpelling::QueryAndPath {
            return None;
        }
        keys.find(|key| {
            let is_known = PARAMETERS.contains(&key.as_str())
                || (matches!(method, "GET" | "HEAD") && READING_PARAMETERS.contains(&key.as_str()))
                || (method == "POST" && key == "delete");
            // S3 takes a header from the query too.
            !is_known && !self.allowed_parameters.contains(key) && !self.allowed_headers().contains(&key.to_lowercase())
        })
    }
}
