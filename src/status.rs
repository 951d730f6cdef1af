//! What is going on now, as far as it can be seen without the store.

use protocol::text::{clip, visible};
use vault::audit::Lock;
use vault::home::Home;
use vault::notice::{self, Running, Waiting};

pub fn lock_line(lock: anyhow::Result<Option<Lock>>) -> String {
    match lock {
        Ok(None) => "not locked".to_owned(),
        Ok(Some(Lock { since, reason })) => format!("LOCKED since {}: {}", visible(&since), visible(&reason)),
        Err(error) => format!("{error:#}"),
    }
}

pub fn servers(home: &Home) -> Vec<String> {
    let running = notice::alive::<Running>(home).into_iter();
    running
        .map(|it| format!("session {}, pid {}, since {:.0}", visible(&it.name), it.notice.pid, it.notice.since))
        .collect()
}

pub fn waiting_calls(home: &Home) -> Vec<String> {
    let waiting = notice::alive::<Waiting>(home).into_iter();
    waiting
        .map(|it| format!("{} (since {:.0})", visible(&clip(it.notice.prompt.title(), 120)), it.notice.since))
        .collect()
}

/// A count, and then a line for each item.
pub fn counted(items: &[String]) -> String {
    items.iter().fold(items.len().to_string(), |text, item| format!("{text}\n  {item}"))
}
