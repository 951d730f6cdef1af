//! `doctor --deep`: a harmless call for each preset, through a real vault.

use anyhow::{Result, bail};
use protocol::config::Approval;
use protocol::message::{Call, Reply, ToBroker, ToVault};
use protocol::operation::{Action, Operation};
use sandbox::channel::{Receiver, Sender};
use serde::Serialize;
use serde_json::Value;
use vault::catalog::{Catalog, Entry};

use crate::context::Context;

const AUTH_FAILURES: [&str; 7] = [
    "authentication failed",
    "sqlstate 28",
    "access denied",
    "wrongpass",
    "private key",
    "key is encrypted",
    "token request",
];
const TRUST_FAILURES: [&str; 4] = ["certificate", "host key", "tls", "handshake"];

#[derive(Serialize)]
pub struct Probe {
    pub preset: String,
    pub kind: &'static str,
    pub status: &'static str,
    pub detail: String,
    pub warnings: Vec<String>,
}

impl Probe {
    pub fn is_fault(&self) -> bool {
        matches!(self.status, "auth_failed" | "network_error" | "tls_error")
    }
}

/// `seconds` is each probe's time limit. With none, every preset is listed as skipped.
pub fn all(context: &Context, seconds: Option<u64>, include_prompt: bool) -> Result<Vec<Probe>> {
    let (catalog, admin) = (Catalog::read(&context.home)?, context.admin());
    let is_sealed = admin.as_ref().ok().and_then(|admin| admin.seal_checker().ok());
    let (mut process, socket) =
        sandbox::spawn::peer(&["--config-dir".into(), context.home.dir().into(), "__vault".into()])?;
    let probes = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (to_vault, mut from_vault) = sandbox::channel::open(socket)?;
        let mut probes = Vec::new();
        for entry in &catalog.entries {
            let asks = entry.preset.rules.approval == Approval::Prompt
                || !is_sealed.as_ref().is_some_and(|is_sealed| is_sealed(entry));
            let (status, detail) = match seconds {
                None => ("skipped", "add --deep to probe it".to_owned()),
                Some(_) if entry.preset.rules.approval == Approval::Deny => {
                    ("skipped", "its policy is deny".to_owned())
                }
                Some(_) if asks && !include_prompt => {
                    ("skipped", "it needs your approval: add --include-prompt".to_owned())
                }
                Some(seconds) => {
                    let sent = protocol::policy::summary(Some(&entry.preset), &Action::Probe { seconds });
                    judge(&ask(&to_vault, &mut from_vault, entry, seconds).await?, &sent)
                }
            };
            let preset = &entry.preset;
            probes.push(Probe {
                preset: preset.name().to_owned(),
                kind: preset.kind(),
                status,
                detail,
                warnings: preset.warnings.clone(),
            });
        }
        Ok(probes)
    });
    process.wait()?;
    probes
}

async fn ask(
    to_vault: &Sender<ToVault>,
    from_vault: &mut Receiver<ToBroker>,
    entry: &Entry,
    seconds: u64,
) -> Result<Value> {
    static LAST_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    loop {
        let operation = Operation::Use { preset: entry.preset.name().to_owned(), action: Action::Probe { seconds } };
        let id = LAST_ID.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        to_vault.send(&ToVault::Call(Box::new(Call {
            id,
            client: "mcp-warden doctor".to_owned(),
            operation,
            refused_early: false,
        })))?;
        let result: Value = loop {
            match from_vault.receive().await? {
                Some(ToBroker::Reply { reply: Reply { result, .. }, .. }) => break serde_json::from_str(result.get())?,
                Some(_) => {}
                None => bail!("the vault ended before it answered"),
            }
        };
        if !result["error"].as_str().is_some_and(|error| error.starts_with("approval is pending")) {
            return Ok(result);
        }
    }
}

fn judge(result: &Value, sent: &str) -> (&'static str, String) {
    let Some(error) = result["error"].as_str() else {
        return match result["status"].as_u64() {
            None => ("ok", "connected and logged in".to_owned()),
            Some(status @ (401 | 403)) => (
                "auth_failed",
                format!(
                    "HTTP {status} to {sent}. Check the key and its rights, and replace it with `mcp-warden secret add`"
                ),
            ),
            Some(404) => (
                "auth_ok_endpoint_missing",
                format!("HTTP 404 to {sent}: the key was not refused, but there is nothing at that path"),
            ),
            Some(status @ 500..) => ("network_error", format!("HTTP {status} to {sent}. Try again later")),
            Some(status) => ("ok", format!("HTTP {status} to {sent}")),
        };
    };
    let lower = error.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let status = match () {
        () if error.starts_with("approval")
            || has(&["is locked since", "` expired at", "rate limit:", "nothing to probe"]) =>
        {
            "skipped"
        }
        () if has(&AUTH_FAILURES) || has(&["not in the store"]) => "auth_failed",
        () if has(&TRUST_FAILURES) => "tls_error",
        () => "network_error",
    };
    (status, error.to_owned())
}
