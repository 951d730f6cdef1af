//! Noticing that `tools/list` would now give another answer.

use std::sync::Arc;

use client::{Offered, Vault};
use tokio::sync::watch;

use crate::tools::Tools;

pub struct ToolChanges {
    offers: watch::Receiver<Arc<Offered>>,
    last: Arc<Offered>,
}

impl ToolChanges {
    pub fn from_now(vault: &Vault) -> Self {
        Self { offers: vault.offers(), last: vault.offered() }
    }

    /// Most changes of the rules leave the tools as they are, and are passed over.
    pub async fn next(&mut self) {
        while self.offers.changed().await.is_ok() {
            let earlier = std::mem::replace(&mut self.last, self.offers.borrow_and_update().clone());
            if Tools::new(earlier).definitions() != Tools::new(self.last.clone()).definitions() {
                return;
            }
        }
        std::future::pending().await
    }
}
