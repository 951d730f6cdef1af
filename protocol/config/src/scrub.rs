//! The redaction that an agent's text passes on its way into a prompt.

/// Takes secrets out of an agent's text before the owner sees it.
pub type Scrub<'a> = &'a dyn Fn(&str) -> String;
