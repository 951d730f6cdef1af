//! Header values and URLs that carry a secret.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use policy::{HttpRequest, is_plain_path};
use protocol::failure::{Code, Failure};
use redact::Secret;
use zeroize::Zeroizing;

use crate::secrets::Secrets;

pub(super) fn basic(secrets: &Secrets, username: &str, password: &Secret) -> Result<HeaderValue> {
    let pair = Zeroizing::new(format!("{username}:{}", password.expose()));
    let encoded = secrets.redact(Arc::new(Secret::found_only_whole(STANDARD.encode(&pair).into())));
    after_prefix("Basic ", &encoded)
}

pub(super) fn bearer(token: &Secret) -> Result<HeaderValue> {
    after_prefix("Bearer ", token)
}

pub(super) fn after_prefix(prefix: &str, secret: &Secret) -> Result<HeaderValue> {
    let text = Zeroizing::new([prefix, secret.expose().trim()].concat());
    let Ok(mut value) = HeaderValue::from_bytes(text.as_bytes()) else {
        bail!(unusable_secret("has a line break or a control character, so it cannot go in a header"));
    };
    value.set_sensitive(true);
    Ok(value)
}

/// For the path `/` the URL ends with the key, as a webhook's does.
pub(super) fn in_path(base_url: &str, prefix: &str, secret: &Secret, head: &HttpRequest) -> Result<Uri> {
    let start = Zeroizing::new([prefix, secret.expose().trim()].concat());
    ensure!(
        is_plain_path(&start) && !start.ends_with('/'),
        unusable_secret("has a space, `?`, `#`, `%` or something else that cannot go in a path as it is")
    );
    let path = if head.path == "/" { "" } else { &head.path };
    let separator = if head.query.is_empty() { "" } else { "?" };
    Ok(Zeroizing::new([base_url, &start, path, separator, &head.query].concat()).parse()?)
}

fn unusable_secret(problem: &str) -> Failure {
    Failure::new(Code::UnusableSecret, format!("the secret {problem}. Store, or have its command print, the key alone"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(text: &str) -> Secret {
        Secret::new(text.into())
    }

    #[test]
    fn a_header_takes_a_trimmed_secret_of_one_line() {
        let value = bearer(&secret(" abc\r\n")).unwrap();
        assert!(value == "Bearer abc" && value.is_sensitive());
        let failure = Failure::from(bearer(&secret("abc\r\nHost: other.test")).unwrap_err());
        assert!(failure.code == Code::UnusableSecret && !failure.reason.contains("abc"));
    }

    #[test]
    fn a_secret_in_a_path_cannot_change_the_urls_shape() {
        let url = |key, path: &str| {
            let head = HttpRequest { path: path.to_owned(), query: "a=b".to_owned(), ..HttpRequest::default() };
            in_path("https://api.test", "/bot", &secret(key), &head).map_err(|error| Failure::from(error).code)
        };
        assert_eq!(url("1:abc\n", "/getMe").unwrap(), "https://api.test/bot1:abc/getMe?a=b");
        assert_eq!(url("1:abc", "/").unwrap(), "https://api.test/bot1:abc?a=b");
        for key in ["a b", "a?b", "a#b", "a%2Fb", "a/"] {
            assert_eq!(url(key, "/getMe"), Err(Code::UnusableSecret), "{key}");
        }
    }
}
