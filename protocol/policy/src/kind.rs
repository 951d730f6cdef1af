//! A preset's `type`.

use std::fmt;

use crate::db::engine::Engine;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Http,
    Ssh,
    Db(Engine),
    /// The rules of a guarded server.
    Mcp,
}

impl Kind {
    /// As the config, `list_presets` and messages spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Ssh => "ssh",
            Self::Db(engine) => engine.name(),
            Self::Mcp => "mcp",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
