//! A row of the table.

pub struct Place {
    pub name: &'static str,
    pub holds: &'static [Holds],
    /// Spelled as the crate's documentation says.
    pub paths: &'static [&'static str],
}

/// What a place holds, which decides how it is guarded.
///
/// A file transfer touches no place of any kind. Landlock cannot hide a file in a directory that it grants, so in a
/// project the sandbox can only warn of keys, and report at the end what has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// mcp-warden's own config and store. A confined command can neither read nor write them.
    Store,
    /// Keys and passwords. A confined command can neither read nor write them.
    Keys,
    /// Sockets and terminals of programs outside the sandbox. A confined command cannot reach them.
    Sockets,
    /// Code that runs later by itself, as a shell's start-up file does. A confined command can only read it.
    Code,
    /// Installed programs and the system's configuration. A confined command can only read them. Their names, such as
    /// `bin`, are ordinary names anywhere else.
    Programs,
    /// Settings, which may hold a key or name a command. A program needs its own, so they can be granted. The sandbox
    /// warns if a confined command can read a key in them.
    Settings,
    /// Devices and the state of running services. The owner may grant a confined command parts of them.
    Devices,
}
