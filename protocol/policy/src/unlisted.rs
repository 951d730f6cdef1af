//! What becomes of a call that no rule lists.

use protocol::prompt::Field;
use serde::{Deserialize, Serialize};

use crate::allow_list::Listed;
use crate::table::TableReader;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unlisted {
    #[default]
    Refuse,
    /// The owner is asked about that one call.
    Prompt,
}

impl Unlisted {
    pub(crate) const BECAUSE: &str = "no rule lists the call, and the preset's `unlisted` is prompt";

    pub(crate) fn read(table: &mut TableReader) -> Result<Self, String> {
        Ok(table.word("unlisted", &[("refuse", Self::Refuse), ("prompt", Self::Prompt)])?.unwrap_or_default())
    }

    pub(crate) fn describe(self) -> Option<Field> {
        (self == Self::Prompt).then(|| Field::new("Other calls", "ask you, each by itself"))
    }

    pub(crate) fn list(self, listed: &mut dyn Listed) {
        if self == Self::Prompt {
            listed.set("unlisted", "prompt".into());
        }
    }
}
