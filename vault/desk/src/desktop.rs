//! Choosing between a notification and a dialog.

use anyhow::{Result, anyhow};
use protocol::prompt::Choice;

use super::dialog::Dialog;
#[cfg(target_os = "linux")]
use super::notification::NotificationService;
use super::question::Question;
#[cfg(target_os = "linux")]
use super::screen::{Press, Screen};

/// Whether a prompt could be shown on a desktop now.
pub fn has_desktop() -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build()
        && runtime.block_on(NotificationService::find()).is_ok()
    {
        return true;
    }
    Dialog::find().is_some()
}

pub async fn ask(question: &Question) -> Result<()> {
    #[cfg(target_os = "linux")]
    let cause = match NotificationService::find().await {
        Ok(mut service) => {
            let choice = ask_by_notification(&mut service, question).await;
            let answered = question.reply_with(std::future::ready(choice)).await;
            service.close().await;
            return answered;
        }
        Err(problem) => problem,
    };
    #[cfg(not(target_os = "linux"))]
    let cause = "osascript is missing";
    question.reply_with(ask_by_dialog(question, cause)).await
}

/// `cause` explains the error if there is no dialog either.
async fn ask_by_dialog(question: &Question, cause: impl std::fmt::Display) -> Result<Choice> {
    let Some(dialog) = Dialog::find() else {
        return Err(anyhow!(
            "no desktop can show the prompt ({cause:#}). Log in to the desktop, and have it run a notification \
             service with buttons or install zenity"
        ));
    };
    dialog.ask(&question.prompt, question.seconds).await
}

/// A text that does not fit is approved in a dialog, or where there is no dialog, on the last of several notifications.
#[cfg(target_os = "linux")]
async fn ask_by_notification(service: &mut NotificationService, question: &Question) -> Result<Choice> {
    let prompt = &question.prompt;
    let area = service.area().await;
    // A notification may be kept in a history, and shown on a locked screen.
    if !Screen::whole(prompt).fits(area) || prompt.is_confidential() {
        if let Press::Choice(choice) = service.show(&Screen::summary(prompt, area), question).await? {
            return Ok(choice);
        }
        if let Some(dialog) = Dialog::find() {
            match question.unless_closed(dialog.ask(prompt, question.seconds)).await {
                Ok(choice) => return Ok(choice.unwrap_or(Choice::Deny)),
                Err(problem) => log::warn!("{problem:#}"),
            }
        }
    }
    for page in Screen::pages(prompt, area) {
        if let Press::Choice(choice) = service.show(&page, question).await? {
            return Ok(choice);
        }
    }
    Ok(Choice::Deny)
}
