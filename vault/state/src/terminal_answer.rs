//! An answer from `mcp-warden approve`, left in a file for the vault that asked.

use anyhow::Result;
use protocol::prompt::{Choice, Prompt};
use serde::{Deserialize, Serialize};

use crate::activity::answer_path;
use crate::files;
use crate::home::Home;
use crate::keys::Keys;

#[derive(Serialize, Deserialize)]
struct SignedAnswer {
    choice: Choice,
    /// A MAC that covers the prompt as it was shown, so the answer to an edited prompt does not count.
    #[serde(with = "hex")]
    tag: Vec<u8>,
}

pub fn write(home: &Home, keys: &Keys, nonce: &str, prompt: &Prompt, choice: Choice) -> Result<()> {
    let tag = keys.tag("answer", &[&signed_bytes(nonce, prompt, choice)]);
    files::replace(&answer_path(home, nonce), &serde_json::to_vec(&SignedAnswer { choice, tag })?)
}

/// `None` until there is a genuine answer.
pub fn read(home: &Home, keys: &Keys, nonce: &str, prompt: &Prompt) -> Option<Choice> {
    let text = textfile::read(&answer_path(home, nonce)).ok()??;
    let SignedAnswer { choice, tag } = serde_json::from_str(&text).ok()?;
    keys.verifies("answer", &[&signed_bytes(nonce, prompt, choice)], &tag).then_some(choice)
}

fn signed_bytes(nonce: &str, prompt: &Prompt, choice: Choice) -> Vec<u8> {
    serde_json::to_vec(&(nonce, prompt, choice)).expect("a prompt is plain text")
}
