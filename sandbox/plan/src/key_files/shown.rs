//! Paths in messages.

/// A path for the owner to read. The command may have chosen its name.
pub(super) fn shown(path: &std::path::Path) -> String {
    protocol::text::visible(&path.to_string_lossy()).to_string()
}
