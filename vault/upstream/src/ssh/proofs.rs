//! Logging in with a key, a password or both. Each is tried once, so a wrong one locks no account sooner than it must.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use policy::SshDestination;
use protocol::text::{all_of, clip, visible};
use redact::Secret;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use russh::{MethodKind, MethodSet};

use super::host_keys::HostKeys;
use super::private_key;
use crate::secrets::Secrets;

/// In a question for a second factor, or for a new password.
const NOT_FOR_THE_PASSWORD: [&str; 7] = ["code", "token", "otp", "one-time", "duo", "yubikey", "new "];
/// A server may send rounds with no question, to show a text.
const MOST_ROUNDS: usize = 8;

/// Those that have not been tried.
pub(super) struct Proofs {
    key: Option<PrivateKey>,
    password: Option<Arc<Secret>>,
}

impl Proofs {
    pub async fn of(secrets: &Secrets, destination: &SshDestination) -> Result<Self> {
        let password = secrets.get_optional(destination.password_secret.as_deref())?.cloned();
        let Some(name) = &destination.key_secret else { return Ok(Self { key: None, password }) };
        let text = secrets.get(name)?.clone();
        let passphrase = secrets.get_optional(destination.passphrase_secret.as_deref())?.cloned();
        let key = tokio::task::spawn_blocking(move || private_key::decode(&text, passphrase.as_deref())).await?;
        Ok(Self { key: Some(key.with_context(|| format!("the secret `{name}`"))?), password })
    }

    pub async fn log_in(mut self, handle: &mut Handle<HostKeys>, user: &str) -> Result<()> {
        let mut verdict = handle.authenticate_none(user).await?;
        let (mut refused, mut was_one_accepted, mut can_converse) = (Vec::new(), false, true);
        while let AuthResult::Failure { remaining_methods: wanted, .. } = verdict {
            let tried;
            if wanted.contains(&MethodKind::PublicKey)
                && let Some(key) = self.key.take()
            {
                tried =
                    format!("the key {} is not among this user's authorized_keys", key.fingerprint(HashAlg::Sha256));
                verdict = with_key(handle, user, key).await?;
            } else if wanted.contains(&MethodKind::KeyboardInteractive) && can_converse && self.password.is_some() {
                (tried, can_converse) = ("the server refused the password".to_owned(), false);
                verdict = self.converse(handle, user).await?;
            } else if wanted.contains(&MethodKind::Password)
                && let Some(password) = self.password.take()
            {
                tried = "the server refused the password".to_owned();
                verdict = handle.authenticate_password(user, password.expose()).await?;
            } else {
                bail!("authentication failed: {}", why_not(&wanted, &refused, was_one_accepted));
            }
            if matches!(verdict, AuthResult::Failure { partial_success: true, .. }) {
                (refused, was_one_accepted) = (Vec::new(), true);
            } else if !refused.contains(&tried) {
                refused.push(tried);
            }
        }
        Ok(())
    }

    /// Keyboard-interactive. The password answers the first hidden question, and we can answer no other.
    async fn converse(&mut self, handle: &mut Handle<HostKeys>, user: &str) -> Result<AuthResult> {
        let mut said = handle.authenticate_keyboard_interactive_start(user, None).await?;
        for _ in 0..MOST_ROUNDS {
            let questions = match said {
                Dialogue::Success => return Ok(AuthResult::Success),
                Dialogue::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Dialogue::InfoRequest { prompts, .. } => prompts,
            };
            let mut answers = Vec::new();
            for question in questions {
                // Past `user@host`, which may hold any word.
                let lower: Vec<String> =
                    question.prompt.split(' ').filter(|word| !word.contains('@')).map(str::to_lowercase).collect();
                let is_for_password =
                    !question.echo && !NOT_FOR_THE_PASSWORD.iter().any(|word| lower.join(" ").contains(word));
                let Some(password) = self.password.take().filter(|_| is_for_password) else {
                    bail!(
                        "authentication failed: the server asks {:?}, and only the password can be answered. Exempt this \
                         login from a second factor, or renew its password if that has expired",
                        visible(&clip(&question.prompt, 200))
                    );
                };
                answers.push(password.expose().to_owned());
            }
            said = handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
        bail!("authentication failed: the server's questions do not end")
    }
}

async fn with_key(handle: &mut Handle<HostKeys>, user: &str, key: PrivateKey) -> Result<AuthResult> {
    let mut hash = None;
    if key.algorithm().is_rsa() {
        hash = Some(handle.best_supported_rsa_hash().await?.flatten().unwrap_or(HashAlg::Sha256));
    }
    Ok(handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?)
}

fn why_not(wanted: &MethodSet, refused: &[String], was_one_accepted: bool) -> String {
    let methods = all_of(wanted.iter().map(<&str>::from));
    let fix = "A key is named in `secret`, and a password in `password_secret`";
    match refused {
        [] if was_one_accepted => {
            format!("the server took the first proof, and wants a second factor: {methods}. {fix}")
        }
        [] => format!("the server takes only these logins: {methods}. {fix}"),
        _ => refused.join(", and "),
    }
}
