//! Header values that carry a secret.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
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
        anyhow::bail!(
            "the secret has a line break or a control character, so it cannot go in a header. \
             Store, or have its command print, the key alone"
        );
    };
    value.set_sensitive(true);
    Ok(value)
}
