//! Putting a question to the owner, on the channel in force. Anything but a clear yes is a no.

mod desk;
mod files;
mod letter;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use protocol::config::Settings;
use protocol::desk::{Choice, Surface};
use protocol::prompt::Prompt;

pub(crate) use self::desk::{Desk, Started, bot};
pub(crate) use self::files::LocalFile;
pub(crate) use self::letter::Letter;
use crate::audit::Decision;
use crate::home::Home;
use crate::notice::{self, Waiting};
use crate::stop::Stop;
use crate::store::Keys;

const TRANSPORT_VARIABLE: &str = "MCP_WARDEN_APPROVAL_TRANSPORT";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Desk(Surface),
    /// `mcp-warden approve`, with the store's passphrase if it has one.
    Terminal,
    /// No Telegram, desktop or passphrase: whoever can read the store is the owner.
    Unguarded,
}

impl Channel {
    pub(crate) fn in_force(keys: &Keys) -> Self {
        let approval = &keys.settings().approval;
        // An agent can set the variable and open a terminal, so alone it must not get round the desktop.
        let terminal_will_do = wants_terminal() && (keys.has_passphrase || approval.allow_terminal);
        match &approval.telegram {
            Some(telegram) => Self::Desk(Surface::Telegram { desktop_fallback: telegram.desktop_fallback }),
            None if keys.member.desktop && !terminal_will_do => Self::Desk(Surface::Desktop),
            None if keys.member.desktop || keys.has_passphrase => Self::Terminal,
            None => Self::Unguarded,
        }
    }
}

/// Where the owner answers, to follow a verb.
impl fmt::Display for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Desk(Surface::Desktop) => "on the desktop",
            Self::Desk(Surface::Telegram { .. }) => "in Telegram",
            Self::Terminal | Self::Unguarded => "on a terminal, with `mcp-warden approve`",
        })
    }
}

fn wanted_transport() -> Option<String> {
    std::env::var(TRANSPORT_VARIABLE).ok().map(|word| word.trim().to_ascii_lowercase()).filter(|word| !word.is_empty())
}

pub(crate) fn wants_terminal() -> bool {
    wanted_transport().as_deref() == Some("tui")
}

pub(crate) fn check_transport_variable(configured: &Settings) -> Result<()> {
    if configured.approval.telegram.is_some() && wanted_transport().is_some_and(|word| word != "telegram") {
        bail!("{TRANSPORT_VARIABLE} cannot choose another channel while [approval.telegram] is configured. Unset it");
    }
    Ok(())
}

/// Ways in which the settings in force are not what the user asked for.
pub(crate) fn warnings(keys: &Keys, configured: &Result<Settings, String>) -> Vec<String> {
    let unconfirmed = configured.as_ref().is_ok_and(|configured| configured != keys.settings()).then(|| {
        "[approval] or [network] in config.toml has changed, and the change is ignored until `mcp-warden preset confirm`".to_owned()
    });
    let not_terminal = (wants_terminal() && Channel::in_force(keys) == Channel::Desk(Surface::Desktop)).then(|| {
        format!(
            "{TRANSPORT_VARIABLE}=tui is ignored, as this store has no passphrase to prove who is at a terminal. \
             To accept that, set `allow_terminal = true` under [approval] and run `mcp-warden preset confirm`"
        )
    });
    unconfirmed.into_iter().chain(not_terminal).collect()
}

/// The owner's yes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Yes {
    Once,
    ForWindow,
}

/// Keeps `prompt` open until it is answered, its time is up, or this future is dropped.
pub(crate) async fn ask(home: &Home, desk: &Desk, keys: &Keys, prompt: Prompt) -> Result<Yes, Stop> {
    let (nonce, channel) = (crate::nonce(), Channel::in_force(keys));
    let waiting = Waiting { since: jiff::Timestamp::now(), prompt, on_terminal: !matches!(channel, Channel::Desk(_)) };
    let _posted = notice::post(home, &nonce, &waiting)?;
    let (mut shown, seconds) = (None, keys.settings().approval.prompt_seconds());
    let answer = async {
        match channel {
            Channel::Desk(surface) => shown.insert(desk.show(&nonce, surface, &waiting.prompt, seconds)).answer().await,
            Channel::Terminal | Channel::Unguarded => Ok(Letter::wait_for(home, keys, &nonce, &waiting.prompt).await),
        }
    };
    let answer = tokio::time::timeout(Duration::from_secs(seconds), answer).await;
    let (result, outcome) = match answer.map(|answer| answer.map(|choice| waiting.prompt.choice(choice.key()))) {
        Ok(Ok(Choice::Approve)) => (Ok(Yes::Once), "Approved"),
        Ok(Ok(Choice::Window)) => (Ok(Yes::ForWindow), "Approved for the window"),
        Ok(Ok(Choice::Deny)) => (Err(Stop::denied()), "Denied"),
        Ok(Err(problem)) => {
            (Err(Stop::new(Decision::Failed, format!("the user could not be asked: {problem}"))), "Failed")
        }
        Err(_) => {
            let reason = format!(
                "approval timeout: the user did not answer {channel} within {}",
                protocol::text::duration(seconds)
            );
            (Err(Stop::new(Decision::Timeout, reason)), "Timed out")
        }
    };
    if let Some(shown) = &mut shown {
        shown.outcome = outcome;
    }
    result
}
