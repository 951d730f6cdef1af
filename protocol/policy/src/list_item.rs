//! A place in one of a preset's lists.

/// One item of one of a preset's lists.
#[derive(Debug, Clone)]
pub struct ListItem {
    /// The list's key in the config.
    pub key: &'static str,
    pub index: usize,
    pub text: String,
}
