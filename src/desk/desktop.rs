//! Choosing between a notification and a dialog.

use anyhow::{Result, anyhow};

use super::dialog::Dialog;
#[cfg(target_os = "linux")]
use super::notification::Service;
use super::question::Question;

/// Whether a prompt could be shown on a desktop now.
pub fn has_desktop() -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build()
        && runtime.block_on(Service::find()).is_ok()
    {
        return true;
    }
    Dialog::find().is_some()
}

pub async fn ask(question: &Question) -> Result<()> {
    #[cfg(target_os = "linux")]
    let problem = match Service::find().await {
        Ok(service) => return service.ask(question).await,
        Err(problem) => problem,
    };
    #[cfg(not(target_os = "linux"))]
    let problem = "osascript is missing";
    match Dialog::find() {
        Some(dialog) => dialog.ask(question).await,
        None => Err(anyhow!(
            "no desktop can show the prompt ({problem:#}). Log in to the desktop, and have it run a notification \
             service with buttons or install zenity"
        )),
    }
}
