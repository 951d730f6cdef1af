//! A file of the user's, which a desk has opened.

use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

/// A service's caller could send a file that stalls, so every call on it, closing included, runs on another thread.
pub struct UntrustedFile(Option<Arc<File>>);

/// One that has proved to be a regular file.
pub struct LocalFile {
    pub(crate) file: UntrustedFile,
    pub(crate) metadata: Metadata,
}

impl UntrustedFile {
    pub fn new(descriptor: OwnedFd) -> Self {
        Self(Some(Arc::new(descriptor.into())))
    }

    pub async fn into_regular(self) -> Result<LocalFile> {
        let metadata = self.with(File::metadata).await?;
        ensure!(metadata.is_file(), "it is not a regular file");
        Ok(LocalFile { file: self, metadata })
    }

    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.0.clone().context("the file is closed")?;
        Ok(tokio::task::spawn_blocking(move || work(&file)).await??)
    }
}

impl Drop for UntrustedFile {
    fn drop(&mut self) {
        let file = self.0.take();
        tokio::task::spawn_blocking(move || drop(file));
    }
}
