//! The rows for the files in which MCP clients list their servers.
//!
//! `scan` reads them all, since a key stays in a file that is out of use. `install` takes the first that it can use.

use self::File::{IfThere, Main, Other};
use crate::place::Holds;

/// A server's entry names a command, and often holds a key.
pub(crate) const HOLDS: &[Holds] = &[Holds::Settings];

/// A path, spelled as the crate's documentation says.
#[derive(Clone, Copy)]
pub enum File {
    /// `install` uses the file, unless its variable is not set.
    Main(&'static str),
    /// `install` uses the file if it exists.
    IfThere(&'static str),
    /// `install` never uses the file.
    Other(&'static str),
}

impl File {
    pub fn spelled(self) -> &'static str {
        let (Main(spelled) | IfThere(spelled) | Other(spelled)) = self;
        spelled
    }
}

pub const CLAUDE_CODE: &[File] = &[
    // An early version's file comes first for as long as it exists.
    IfThere("$CLAUDE_CONFIG_DIR/.config.json"),
    Main("$CLAUDE_CONFIG_DIR/.claude.json"),
    IfThere("~/.claude/.config.json"),
    Main("~/.claude.json"),
    Main("./.mcp.json"),
];

pub const CLAUDE_DESKTOP: &[File] = &[Main("{settings}/Claude/claude_desktop_config.json")];

pub const CURSOR: &[File] = &[Main("~/.cursor/mcp.json"), Main("./.cursor/mcp.json")];

pub const CLINE: &[File] = &[
    Main("$CLINE_MCP_SETTINGS_PATH"),
    Main("$CLINE_DATA_DIR/settings/cline_mcp_settings.json"),
    Main("$CLINE_DIR/data/settings/cline_mcp_settings.json"),
    // Cline 4 copies Cline 3's file once, and never reads it again.
    IfThere("~/.cline/data/settings/cline_mcp_settings.json"),
    IfThere("{settings}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    Main("~/.cline/data/settings/cline_mcp_settings.json"),
    Other("{settings}/Code - Insiders/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    Other("{settings}/Cursor/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
    Other("~/.vscode-server/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
];

pub const CODEX: &[File] =
    &[Main("$CODEX_HOME/config.toml"), Main("~/.codex/config.toml"), Main("./.codex/config.toml")];

pub const CONTINUE: &[File] = &[
    Main("$CONTINUE_GLOBAL_DIR/mcpServers/"),
    Other("$CONTINUE_GLOBAL_DIR/config.yaml"),
    Other("$CONTINUE_GLOBAL_DIR/config.json"),
    Main("~/.continue/mcpServers/"),
    Other("~/.continue/config.yaml"),
    Other("~/.continue/config.json"),
    Main("./.continue/mcpServers/"),
];

pub const COPILOT: &[File] = &[
    Main("$COPILOT_HOME/mcp-config.json"),
    Main("~/.copilot/mcp-config.json"),
    Other("$XDG_CONFIG_HOME/.copilot/mcp-config.json"),
    // While this file exists, Copilot CLI ignores the next.
    IfThere("./.mcp.json"),
    Main("./.github/mcp.json"),
];

pub const DEVIN: &[File] = &[
    Main("{xdg}/devin/mcp_config.json"),
    Other("{xdg}/devin/config.json"),
    Other("~/.config/devin/mcp_config.json"),
    Other("~/.config/devin/config.json"),
    Main("./.devin/mcp_config.json"),
    Other("./.devin/mcp_config.local.json"),
    Other("./.devin/config.json"),
    Other("./.devin/config.local.json"),
];

pub const VSCODE: &[File] = &[
    Main("$VSCODE_PORTABLE/user-data/User/mcp.json"),
    Other("$VSCODE_PORTABLE/user-data/User/profiles/*/mcp.json"),
    Main("$VSCODE_APPDATA/Code/User/mcp.json"),
    Other("$VSCODE_APPDATA/Code/User/profiles/*/mcp.json"),
    Main("{settings}/Code/User/mcp.json"),
    Other("{settings}/Code/User/profiles/*/mcp.json"),
    Other("{settings}/Code/User/settings.json"),
    Other("~/.vscode-server/data/User/mcp.json"),
    Main("./.vscode/mcp.json"),
    Other("./.devcontainer/devcontainer.json"),
];

pub const VSCODE_INSIDERS: &[File] = &[
    Main("$VSCODE_PORTABLE/user-data/User/mcp.json"),
    Main("$VSCODE_APPDATA/Code - Insiders/User/mcp.json"),
    Other("$VSCODE_APPDATA/Code - Insiders/User/profiles/*/mcp.json"),
    Main("{settings}/Code - Insiders/User/mcp.json"),
    Other("{settings}/Code - Insiders/User/profiles/*/mcp.json"),
    Other("{settings}/Code - Insiders/User/settings.json"),
    Other("~/.vscode-server-insiders/data/User/mcp.json"),
    Main("./.vscode/mcp.json"),
];

pub const WINDSURF: &[File] = &[Main("~/.codeium/windsurf/mcp_config.json")];

pub const ZED: &[File] = &[
    Main("$FLATPAK_XDG_CONFIG_HOME/zed/settings.json"),
    Main(if cfg!(target_os = "macos") { "~/.config/zed/settings.json" } else { "{xdg}/zed/settings.json" }),
    Main("./.zed/settings.json"),
];

pub const GEMINI: &[File] =
    &[Main("$GEMINI_CLI_HOME/.gemini/settings.json"), Main("~/.gemini/settings.json"), Main("./.gemini/settings.json")];

pub const OPENCODE: &[File] = &[
    Other("$OPENCODE_CONFIG"),
    Other("$OPENCODE_CONFIG_DIR/opencode.json"),
    Other("$OPENCODE_CONFIG_DIR/opencode.jsonc"),
    Other("{xdg}/opencode/config.json"),
    Other("{xdg}/opencode/opencode.json"),
    Other("{xdg}/opencode/opencode.jsonc"),
    Other("./opencode.json"),
    Other("./opencode.jsonc"),
    Other("./.opencode/opencode.json"),
    Other("./.opencode/opencode.jsonc"),
];

pub(crate) const ALL: [&[File]; 14] = [
    CLAUDE_CODE,
    CLAUDE_DESKTOP,
    CURSOR,
    CLINE,
    CODEX,
    CONTINUE,
    COPILOT,
    DEVIN,
    VSCODE,
    VSCODE_INSIDERS,
    WINDSURF,
    ZED,
    GEMINI,
    OPENCODE,
];
