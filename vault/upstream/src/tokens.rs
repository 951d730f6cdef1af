//! Access tokens, cached until they expire.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use redact::{Redactor, Secret};

use crate::cache::{Deadline, locked};

/// Tokens are filed under their target's `cache_key`.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, TokenSlot>>);

/// A slot is locked while its token is being fetched, so that calls that need the token at once share the request.
pub(crate) type TokenSlot = Arc<tokio::sync::Mutex<Option<Arc<Token>>>>;

pub(crate) struct Token {
    pub access: Arc<Secret>,
    /// Redacts the token, and every secret that went into getting it.
    pub redactor: Redactor,
    pub expires: Deadline,
}

impl Tokens {
    pub(crate) fn slot(&self, key: &str) -> TokenSlot {
        locked(&self.0).entry(key.to_owned()).or_default().clone()
    }

    pub fn drop_expired(&self) {
        locked(&self.0).retain(|_, slot| match slot.try_lock() {
            Ok(token) => token.as_ref().is_none_or(|token| !token.expires.has_passed()),
            Err(_being_fetched) => true,
        });
    }
}
