//! What the MCP server and its transport share: the vault, the tools that its rules give, and who the client is.

use std::sync::{Arc, Mutex};

use client::{Exchange, Vault};
use protocol::verdict::{Origin, Verdict};
use protocol::{limits, text};
use tokio::sync::SetOnce;

use crate::tools::Tools;

pub struct Link {
    pub vault: Arc<Vault>,
    last_client: Mutex<String>,
    tools: Mutex<Arc<Tools>>,
    input_ended: SetOnce<()>,
}

impl Link {
    pub fn new(vault: Arc<Vault>) -> Self {
        let tools = Mutex::new(Arc::new(Tools::new(vault.offered())));
        Self { vault, last_client: Mutex::default(), tools, input_ended: SetOnce::new() }
    }

    pub fn current_tools(&self) -> Arc<Tools> {
        let offered = self.vault.offered();
        let mut tools = self.tools.lock().expect("a panic ends the process");
        if tools.version() != offered.version {
            *tools = Arc::new(Tools::new(offered));
        }
        tools.clone()
    }

    /// With no `client`, the log names the last client seen. `judged_by` is the version of the rules, if any.
    pub fn call(&self, client: Option<&str>, verdict: Verdict, judged_by: Option<u64>) -> Exchange {
        let mut last_client = self.last_client.lock().expect("a panic ends the process");
        if let Some(client) = client {
            text::prefix(client, limits::NAME_BYTES).clone_into(&mut last_client);
        }
        self.vault.call(verdict, Origin { judged_by, ..Origin::client(last_client.clone()) })
    }

    pub fn end_input(&self) {
        self.vault.end_input();
        let _ = self.input_ended.set(());
    }

    pub async fn input_ended(&self) {
        self.input_ended.wait().await;
    }
}
