//! A GitHub App's request for an installation token.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use policy::GithubApp;
use protocol::failure::{Code, Failure};
use redact::Secret;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::token::PresetGrant;
use super::token_request::TokenRequest;
use crate::secrets::Secrets;

/// The request carries a short-lived JWT, which is dated a minute back for clocks that differ.
pub(super) fn grant(secrets: &Secrets, app: &GithubApp) -> Result<PresetGrant> {
    let key = rsa_key(secrets.get(&app.private_key)?).ok_or_else(|| {
        let reason = format!("the secret `{}` is not an RSA private key in PEM form", app.private_key);
        Failure::new(Code::UnusableSecret, reason)
    })?;
    let now = jiff::Timestamp::now().as_second();
    let claims = serde_json::json!({"iss": app.app_id, "iat": now - 60, "exp": now + 300}).to_string();
    let signed = [r#"{"alg":"RS256","typ":"JWT"}"#, &claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok().context("cannot sign")?;
    let signature = secrets.derived(URL_SAFE_NO_PAD.encode(signature));
    let assertion = secrets.derived(format!("{signed}.{}", signature.expose()));
    Ok(PresetGrant { request: TokenRequest::with_assertion(&assertion)?, renewal: None })
}

fn rsa_key(pem: &Secret) -> Option<RsaKeyPair> {
    match PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    }
}
