//! What let a call through.

use state::audit::Decision;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Authority {
    /// The owner confirmed the preset or the server as it is, and it needs no prompt.
    Seal,
    /// The owner opened a window, in the audit record of this number.
    Window { opened_by: i64 },
    /// The owner approved this very call.
    Owner(Yes),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yes {
    Once,
    AndOpenWindow,
}

impl Authority {
    pub fn decision(self) -> Decision {
        match self {
            Self::Seal => Decision::Auto,
            Self::Window { .. } => Decision::Windowed,
            Self::Owner(_) => Decision::Approved,
        }
    }
}
