//! Which variables were set for this server alone, by whatever client starts it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::environment::given_environment;

/// Shells, desktops, launchers and clients set these by themselves, often with a new value each time.
const AMBIENT_NAMES: [&str; 40] = [
    "_",
    "AGENT",
    "AI_AGENT",
    "CLAUDECODE",
    "COLOR",
    "COLORTERM",
    "COLUMNS",
    "EDITOR",
    "GEMINI_CLI",
    "GIT_ASKPASS",
    "GIT_EDITOR",
    "GIT_EXEC_PATH",
    "GIT_PAGER",
    "GIT_TERMINAL_PROMPT",
    "INIT_CWD",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LINES",
    "MCP_TIMEOUT",
    "MCP_TOOL_TIMEOUT",
    "NODE",
    "NODEFAULTCURRENTDIRECTORYINEXEPATH",
    "NODE_NO_WARNINGS",
    "OLDPWD",
    "OPENCODE",
    "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
    "PAGER",
    "PYTEST_CURRENT_TEST",
    "SHELL",
    "SHLVL",
    "SSH_ASKPASS",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "TMPDIR",
    "TRACEPARENT",
    "TRACESTATE",
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
    "WINDOWID",
];
const AMBIENT_PREFIXES: [&str; 20] = [
    "CHROME_DESKTOP",
    "CLAUDE_",
    "CODEX_",
    "COREPACK_",
    "CURSOR_",
    "DBUS_",
    "ELECTRON_",
    "GEMINI_CLI_",
    "GIT_CONFIG",
    "GIT_SS",
    "MCP_WARDEN_",
    "NPM_COMMAND",
    "NPM_EXECPATH",
    "NPM_LIFECYCLE_",
    "NPM_NODE_",
    "NPM_PACKAGE_",
    "OPENCODE_",
    "TERM_",
    "VSCODE_",
    "XDG_",
];
const AMBIENT_ENDINGS: [&str; 2] = ["_PID", "SESSION_ID"];

pub fn is_ambient(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    AMBIENT_NAMES.contains(&upper.as_str())
        || AMBIENT_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        || AMBIENT_ENDINGS.iter().any(|ending| upper.ends_with(ending))
}

/// The names of our variables that the parent process lacks, or has with another value. Empty on macOS, which has no `/proc`.
pub fn added_variables() -> Vec<String> {
    let parent = format!("/proc/{}", std::os::unix::process::parent_id());
    let environ = zeroize::Zeroizing::new(std::fs::read(format!("{parent}/environ")).unwrap_or_default());
    let inherited: Vec<&[u8]> = environ.split(|byte| *byte == 0).collect();
    // A program that sets its title, as Electron does, overwrites its `environ`.
    let is_intact = inherited.iter().any(|pair| pair.starts_with(b"PATH=") || pair.starts_with(b"HOME="));
    // What `exec` adds is for its proxy.
    let is_exec = std::fs::read_link(format!("{parent}/exe")).ok() == std::env::current_exe().ok();
    if !is_intact || is_exec {
        return Vec::new();
    }
    let is_inherited =
        |name: &OsStr, value: &OsStr| inherited.contains(&&[name.as_bytes(), b"=", value.as_bytes()].concat()[..]);
    let added = given_environment().iter().filter(|(name, value)| !is_inherited(name, value));
    added.filter_map(|(name, _)| name.to_str()).map(str::to_owned).collect()
}
