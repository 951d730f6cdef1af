//! The names that belong to a wrapped server.

const START: &str = "server/";

pub(crate) fn is_name(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// What a guarded server's rules are called in seals, prompts and the log, where a preset may have the server's name.
pub fn guard_name(server: &str) -> String {
    format!("{START}{server}")
}

/// The reverse of [`guard_name`].
pub fn server_of(guard_name: &str) -> &str {
    guard_name.strip_prefix(START).unwrap_or(guard_name)
}
