//! Each preset's open connections, of whatever type its protocol has.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::cache::Cache;

/// Connections are filed under their target's `cache_key`.
#[derive(Default)]
pub struct Connections(Cache<Arc<dyn Any + Send + Sync>>);

impl Connections {
    pub(crate) async fn get<T: Any + Send + Sync>(
        &self,
        key: &str,
        open: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let cached = self.0.get(key, async { Ok(Arc::new(open.await?) as Arc<dyn Any + Send + Sync>) }).await?;
        cached.downcast().ok().context("the preset has changed its type")
    }

    /// Drops `connection` from the cache, unless another call has already replaced it.
    pub(crate) fn forget<T>(&self, key: &str, connection: &Arc<T>) {
        self.0.forget_if(key, |cached| std::ptr::addr_eq(Arc::as_ptr(cached), Arc::as_ptr(connection)));
    }

    pub fn drop_unused(&self) {
        self.0.drop_unused();
    }
}
