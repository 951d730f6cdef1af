//! S3 takes some requests' meaning from their query, which no rule sees.

use super::auth::SignedSpelling;
use super::body::form_keys;
use super::path::Path;
use super::request::HttpRequest;
use super::rules::{HttpRules, Route};
use crate::approval::Approval;

const COPY_SOURCE: &str = "x-amz-copy-source";

impl HttpRules {
    /// `route` is what allows the request by its method and path. Gives the one that holds.
    pub(super) fn check_s3_query(&self, request: &HttpRequest, route: Route, usual: Approval) -> Result<Route, String> {
        if self.signed_spelling != SignedSpelling::QueryAndPath {
            return Ok(route);
        }
        let has_key = |name: &str| form_keys(&request.query).any(|key| key.eq_ignore_ascii_case(name));
        if has_key(COPY_SOURCE) && !self.allowed_headers().iter().any(|allowed| allowed == COPY_SOURCE) {
            return Err(format!("`{COPY_SOURCE}` names a second place, and is not in the preset's `allowed_headers`"));
        }
        if request.method != "POST" || request.path == "/" || !has_key("delete") {
            return Ok(route);
        }
        // MinIO takes this at an object's path too, where a rule for uploads would allow it.
        let object = Path::parse(&format!("{}/object", request.path.trim_end_matches('/')))?;
        let deleting = self.check_route("DELETE", &object, usual);
        let deleting =
            deleting.map_err(|reason| format!("`?delete` deletes objects, so it counts as DELETE: {reason}"))?;
        Ok(if deleting.is_unlisted || deleting.approval > route.approval { deleting } else { route })
    }
}
