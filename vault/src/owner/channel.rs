//! Where the owner answers.

use std::fmt;

use anyhow::{Result, bail};
use policy::Settings;
use protocol::desk::Surface;
use state::keys::Keys;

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
    pub fn in_force(keys: &Keys) -> Self {
        let approval = &keys.settings().approval;
        // An agent can set the variable and open a terminal, so the variable alone must not get round the desktop.
        let use_terminal = wants_terminal() && (keys.has_passphrase || approval.allow_terminal);
        match &approval.telegram {
            Some(telegram) => Self::Desk(Surface::Telegram { desktop_fallback: telegram.desktop_fallback }),
            None if keys.member.desktop && !use_terminal => Self::Desk(Surface::Desktop),
            None if keys.member.desktop || keys.has_passphrase => Self::Terminal,
            None => Self::Unguarded,
        }
    }

    /// The channel's name in the audit log.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Desk(Surface::Desktop) => "desktop",
            Self::Desk(Surface::Telegram { desktop_fallback: false }) => "Telegram",
            Self::Desk(Surface::Telegram { desktop_fallback: true }) => "Telegram or desktop",
            Self::Terminal | Self::Unguarded => "terminal",
        }
    }
}

/// A phrase that follows a verb, as in "the user did not answer in Telegram".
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

pub fn wants_terminal() -> bool {
    wanted_transport().as_deref() == Some("tui")
}

pub fn check_transport_variable(configured: &Settings) -> Result<()> {
    if configured.approval.telegram.is_some() && wanted_transport().is_some_and(|word| word != "telegram") {
        bail!("{TRANSPORT_VARIABLE} cannot choose another channel while [approval.telegram] is configured. Unset it");
    }
    Ok(())
}

/// Ways in which the settings in force are not what the user asked for.
pub fn warnings(keys: &Keys, configured: &Result<Settings, String>) -> Vec<String> {
    let mut warnings = Vec::new();
    if configured.as_ref().is_ok_and(|configured| configured != keys.settings()) {
        let warning = "[approval] or [network] in config.toml has changed, and the change is ignored until \
                       `mcp-warden preset confirm`";
        warnings.push(warning.to_owned());
    }
    if wants_terminal() && Channel::in_force(keys) == Channel::Desk(Surface::Desktop) {
        warnings.push(format!(
            "{TRANSPORT_VARIABLE}=tui is ignored, as this store has no passphrase to prove who is at a terminal. \
             To accept that, set `allow_terminal = true` under [approval] and run `mcp-warden preset confirm`"
        ));
    }
    warnings
}
