//! Noticing that `tools/list` would now give another answer.

use std::sync::Arc;

use tokio::sync::watch;

use crate::tools::Tools;

pub struct ToolChanges {
    offers: watch::Receiver<Arc<Tools>>,
    last: Arc<Tools>,
}

impl ToolChanges {
    pub fn from_now(offers: &watch::Sender<Arc<Tools>>) -> Self {
        Self { offers: offers.subscribe(), last: offers.borrow().clone() }
    }

    /// Most changes of the rules leave the tools as they are, and are passed over.
    pub async fn next(&mut self) {
        while self.offers.changed().await.is_ok() {
            let earlier = std::mem::replace(&mut self.last, self.offers.borrow_and_update().clone());
            if earlier.definitions() != self.last.definitions() {
                return;
            }
        }
        std::future::pending().await
    }
}
