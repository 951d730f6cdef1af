//! The name of the seal on a preset, or on a server's rules.
//!
//! That name is `preset/` and the entry's stored name, so a server's rules are sealed as `preset/server/NAME`.
//! The seal on a server's program, or on a profile, has the entry's stored name with no prefix.

use policy::EntryId;

const RULES_PREFIX: &str = "preset/";

pub fn of_rules(stored_name: &str) -> String {
    format!("{RULES_PREFIX}{stored_name}")
}

/// The reverse of [`of_rules`]. `None` for any other kind of seal.
pub(crate) fn rules_in(seal_name: &str) -> Option<&str> {
    seal_name.strip_prefix(RULES_PREFIX)
}

/// Whether rules of this stored name can be a server's. That server's own seal then has the same name.
pub(crate) fn is_of_server(stored_name: &str) -> bool {
    matches!(EntryId::from_rules_name(stored_name), EntryId::Server(_))
}
