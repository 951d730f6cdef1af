//! Whether a call that is allowed runs by itself, asks the owner, or is denied.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered from the widest to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    Auto,
    Prompt,
    Deny,
}

impl Approval {
    pub const WORDS: [(&str, Self); 3] = [("auto", Self::Auto), ("prompt", Self::Prompt), ("deny", Self::Deny)];
}

impl fmt::Display for Approval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::WORDS[*self as usize].0)
    }
}
