//! What is going on now, as far as it can be seen without the store.

use admin::Home;
use admin::status::{running_servers, waiting_prompts};
use anyhow::Result;
use protocol::text::{clip, visible};

pub fn servers(home: &Home) -> Result<Vec<String>> {
    let running = running_servers(home)?.into_iter();
    Ok(running
        .map(|it| format!("session {}, pid {}, since {:.0}", visible(&it.name), it.activity.pid, it.activity.since))
        .collect())
}

pub fn waiting_calls(home: &Home) -> Result<Vec<String>> {
    let waiting = waiting_prompts(home)?.into_iter();
    Ok(waiting
        .map(|it| format!("{} (since {:.0})", visible(&clip(it.activity.prompt.title(), 120)), it.activity.since))
        .collect())
}

pub fn counted_if_known(items: &Result<Vec<String>>) -> String {
    items.as_deref().map_or_else(|error| format!("unknown: {error:#}"), counted)
}

/// A count, and then a line for each item.
pub fn counted(items: &[String]) -> String {
    items.iter().fold(items.len().to_string(), |text, item| format!("{text}\n  {item}"))
}
