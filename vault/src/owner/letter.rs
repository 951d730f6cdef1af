//! An answer from `mcp-warden approve`, left beside the prompt's notice.

use std::time::Duration;

use anyhow::Result;
use protocol::desk::Choice;
use protocol::prompt::Prompt;
use serde::{Deserialize, Serialize};

use crate::home::{self, Home};
use crate::notice::{self, Waiting};
use crate::store::Keys;

const MAILBOX_POLL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(crate) struct Letter {
    choice: Choice,
    #[serde(with = "hex")]
    tag: Vec<u8>,
}

impl Letter {
    /// The tag covers the prompt as it was shown, so an edited notice gets no answer through.
    pub fn send(home: &Home, keys: &Keys, nonce: &str, prompt: &Prompt, choice: Choice) -> Result<()> {
        let tag = keys.tag("answer", &[&Self::claim(nonce, prompt, choice)]);
        home::replace(&notice::path::<Waiting>(home, nonce, "answer"), &serde_json::to_vec(&Self { choice, tag })?)
    }

    pub(super) async fn wait_for(home: &Home, keys: &Keys, nonce: &str, prompt: &Prompt) -> Choice {
        log::warn!("a call is waiting for approval. Run `mcp-warden approve` in a terminal");
        loop {
            tokio::time::sleep(MAILBOX_POLL).await;
            if let Ok(Some(text)) = home::read_text(&notice::path::<Waiting>(home, nonce, "answer"))
                && let Ok(Self { choice, tag }) = serde_json::from_str(&text)
                && keys.verifies("answer", &[&Self::claim(nonce, prompt, choice)], &tag)
            {
                return choice;
            }
        }
    }

    fn claim(nonce: &str, prompt: &Prompt, choice: Choice) -> Vec<u8> {
        serde_json::to_vec(&(nonce, prompt, choice)).expect("a prompt is plain text")
    }
}
