//! Comparing a supervisor's variables and files with the stored secrets, which it must keep from its command.
//!
//! The answers have only names and positions, and need no permit since nothing is sent.

use std::sync::Arc;

use anyhow::Result;
use protocol::exec::{LocatedSecrets, SecretPlace};
use redact::{Redacted, SecretFinder};
use state::store::Store;

use crate::session::state::{Comparison, Session};

/// `None` if there is no store.
async fn comparison_of(session: &Session) -> Result<Option<&Arc<Comparison>>> {
    if state::store::store_kind(&session.vault.home)?.is_none() {
        return Ok(None);
    }
    let read = |store: &Store| {
        let keys = store.keys()?;
        let stored = keys.fingerprinted_names().map(str::to_owned).collect();
        Ok(Arc::new(Comparison { finder: SecretFinder::new(stored, |names| store.backend.get_all(names))?, keys }))
    };
    session.comparison.get_or_try_init(|| session.vault.with_store(read)).await.map(Some)
}

pub(crate) async fn variables_holding_one(session: &Session, variables: Vec<(String, String)>) -> Result<Redacted> {
    let Some(comparison) = comparison_of(session).await? else { return Ok(Redacted::array(Vec::new())) };
    let holding = variables.into_iter().filter(|(_, value)| comparison.finder.finds_one_in(value));
    Ok(Redacted::array(holding.map(|(name, _)| Redacted::clean_text(&name)).collect()))
}

pub(crate) async fn places_in(session: &Session, texts: Vec<String>) -> Result<Redacted> {
    let mut located = LocatedSecrets::default();
    if let Some(comparison) = comparison_of(session).await? {
        let Comparison { finder, keys } = &**comparison;
        // A new version has every file read again. A login's tokens change often, and come from no file.
        located.version = keys.version_of_secrets(|name| !name.ends_with(policy::LOGIN_SECRET));
        let catalog = session.vault.catalog();
        for (number, text) in texts.iter().enumerate() {
            for range in finder.places_in(text) {
                let found = text.get(range.clone()).unwrap_or_default();
                // Fingerprints also match a short secret, and a command could put guesses beside a secret that it knows.
                let explains_it = |secrets: &[&str]| {
                    let rest = keys.scrub_for_owner(found, |name| secrets.contains(&name));
                    rest != found && finder.places_in(&rest).is_empty()
                };
                let in_scope = session.scope.entries(&catalog).map(|loaded| &loaded.preset);
                let using = in_scope.filter(|preset| explains_it(&preset.secrets()));
                let presets = using.map(|preset| preset.name().to_owned()).collect();
                located.places.push(SecretPlace { text: number, range, presets });
            }
        }
    }
    Ok(Redacted::clean_message(&located))
}
