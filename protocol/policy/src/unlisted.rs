//! What becomes of a call that no rule lists.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unlisted {
    #[default]
    Refuse,
    /// The owner is asked about each such call.
    Prompt,
}

impl Unlisted {
    pub(crate) const BECAUSE: &str = "no rule lists the call, and the preset's `unlisted` is prompt";
}
