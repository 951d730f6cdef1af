//! What a record can say. Only this file turns these types into the words that the log stores.

use protocol::failure::Code;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Approved,
    Denied,
    Auto,
    Timeout,
    Windowed,
    Refused,
    Failed,
    Pending,
    Cancelled,
}

impl Decision {
    pub const WORDS: [&str; 9] =
        ["approved", "denied", "auto", "timeout", "windowed", "refused", "failed", "pending", "cancelled"];

    /// In the order of [`Self::WORDS`].
    pub const ALL: [Self; 9] = [
        Self::Approved,
        Self::Denied,
        Self::Auto,
        Self::Timeout,
        Self::Windowed,
        Self::Refused,
        Self::Failed,
        Self::Pending,
        Self::Cancelled,
    ];

    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|decision| decision.word() == word)
    }

    /// Whether the call was let through.
    pub fn ran(self) -> bool {
        matches!(self, Self::Auto | Self::Approved | Self::Windowed)
    }

    /// How the log files a call that failed before it started.
    pub fn of(code: Code) -> Self {
        match code {
            Code::Refused => Self::Refused,
            Code::Denied => Self::Denied,
            Code::TimedOut => Self::Timeout,
            Code::Pending => Self::Pending,
            Code::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize]
    }
}

/// How a call ended.
#[derive(Debug, Clone)]
pub enum Outcome {
    /// Holds the HTTP status, the exit code, or else 200.
    Done(i64),
    Failed(String),
}

/// Something that a command did, and that running servers must notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Init,
    Lock,
    Unlock,
    Revoke,
    DenyPreset,
    RemovePreset,
    TightenPreset,
    ConfirmPreset,
    ConfirmSettings,
    ConfirmServer,
    RemoveServer,
    PinTools,
    PinInstructions,
    ConfirmProfile,
    RemoveProfile,
    SecretAdd,
    SecretRemove,
    SecretCommand,
    StoreOpen,
    StoreClose,
    StorePassphrase,
    Backup,
    Prune,
    ClockSetBack,
}

impl Control {
    /// The records that take a preset away from running servers.
    pub(super) const WITHDRAWALS: [Self; 3] = [Self::Revoke, Self::DenyPreset, Self::RemovePreset];
    /// The records that only narrow, and so need neither the owner nor the store's key.
    pub(super) const NARROWINGS: [Self; 6] =
        [Self::Lock, Self::Revoke, Self::DenyPreset, Self::RemovePreset, Self::TightenPreset, Self::StoreClose];

    /// The changes that take effect in the store, before the log has their records.
    pub(super) const STORE_CHANGES: [Self; 5] =
        [Self::SecretAdd, Self::SecretRemove, Self::SecretCommand, Self::StoreClose, Self::ConfirmSettings];

    pub fn word(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
            Self::Revoke => "revoke",
            Self::DenyPreset => "deny_preset",
            Self::RemovePreset => "remove_preset",
            Self::TightenPreset => "tighten_preset",
            Self::ConfirmPreset => "confirm_preset",
            Self::ConfirmSettings => "confirm_settings",
            Self::ConfirmServer => "confirm_server",
            Self::RemoveServer => "remove_server",
            Self::PinTools => "pin_tools",
            Self::PinInstructions => "pin_instructions",
            Self::ConfirmProfile => "confirm_profile",
            Self::RemoveProfile => "remove_profile",
            Self::SecretAdd => "secret_add",
            Self::SecretRemove => "secret_remove",
            Self::SecretCommand => "secret_command",
            Self::StoreOpen => "store_open",
            Self::StoreClose => "store_close",
            Self::StorePassphrase => "store_passphrase",
            Self::Backup => "backup",
            Self::Prune => "prune",
            Self::ClockSetBack => "clock_set_back",
        }
    }
}
